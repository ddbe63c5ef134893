/* registers.h: what the registers of an x86-64 thread say, at a probe or in a system call. */
#pragma once
#include "vmlinux.h"

#include <bpf/bpf_helpers.h>

static __always_inline __u64 instruction_pointer(const struct pt_regs *regs)
{
	return regs->ip;
}

static __always_inline __u64 stack_pointer(const struct pt_regs *regs)
{
	return regs->sp;
}

static __always_inline __u64 frame_pointer(const struct pt_regs *regs)
{
	return regs->bp;
}

/* The other register that a frame may be based on. */
static __always_inline __u64 base_pointer(const struct pt_regs *regs)
{
	return regs->bx;
}

/* The address of the thread control block, which lies just above a new thread's stack. */
static __always_inline __u64 thread_pointer(const struct task_struct *task)
{
	return task->thread.fsbase;
}

/* Arguments count from 1, and `n` must be a constant. */
#define ARGUMENT(regs, n) ((regs)->ARGUMENT_##n)
#define ARGUMENT_1 di
#define ARGUMENT_2 si
#define ARGUMENT_3 dx
#define ARGUMENT_4 cx
#define ARGUMENT_5 r8
#define ARGUMENT_6 r9

/* At sys_exit too, it must give the value that the call began with. */
#define SYSCALL_ARGUMENT(regs, n) ((n) == 4 ? (regs)->r10 : ARGUMENT(regs, n))

static __always_inline __u64 syscall_number(const struct pt_regs *regs)
{
	return regs->orig_ax;
}

static __always_inline bool syscall_makes_task(__u64 number)
{
	return (number >= NR_CLONE && number <= NR_VFORK) || number == NR_CLONE3;
}

/* Where struct pt_regs keeps each register, in words, four bits each. No argument is ever in sp. */
#define WORD_OF(name, number) ((__u64)offsetof(struct pt_regs, name) / 8 << 4 * (number))
#define REGISTER_WORDS                                                                             \
	(WORD_OF(ax, 0) | WORD_OF(cx, 1) | WORD_OF(dx, 2) | WORD_OF(bx, 3) | WORD_OF(bp, 5) |      \
	 WORD_OF(si, 6) | WORD_OF(di, 7) | WORD_OF(r8, 8) | WORD_OF(r9, 9) | WORD_OF(r10, 10) |    \
	 WORD_OF(r11, 11) | WORD_OF(r12, 12) | WORD_OF(r13, 13) | WORD_OF(r14, 14) |               \
	 WORD_OF(r15, 15))

#define NUMBER_OF_DI 7

/* By its number in heapwatch/encoding.h. The verifier allows only constant offsets into the
 * context, hence the helper. Most probes want the first argument, where it was passed. */
static __always_inline __u64 read_register(const struct pt_regs *regs, __u32 number)
{
	__u64 value = regs->di;
	if (number == NUMBER_OF_DI)
		return value;

	bpf_probe_read_kernel(&value, sizeof(value),
			      (const __u64 *)regs + (REGISTER_WORDS >> 4 * number % 64 & 15));
	return value;
}

static __always_inline bool meets_condition(const struct pt_regs *regs, __u32 condition)
{
	__u64 carry = regs->flags & 1;
	__u64 parity = regs->flags >> 2 & 1;
	__u64 zero = regs->flags >> 6 & 1;
	__u64 sign = regs->flags >> 7 & 1;
	__u64 overflow = regs->flags >> 11 & 1;
	__u64 less = sign ^ overflow;

	/* Conditions come in pairs, the odd one being the opposite. HW_ALWAYS follows them. */
	__u64 even = overflow | carry << 1 | zero << 2 | (carry | zero) << 3 | sign << 4 |
		     parity << 5 | less << 6 | (less | zero) << 7 | 1 << 8;
	return (even >> condition / 2 ^ condition) & 1;
}
