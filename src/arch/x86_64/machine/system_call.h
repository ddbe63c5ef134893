/* machine/system_call.h: the system call in a stopped thread's registers. */
#pragma once
#include <linux/audit.h>
#include <sys/syscall.h>

#include "machine/thread.h"

#define NATIVE_AUDIT_ARCH AUDIT_ARCH_X86_64
#define SYSTEM_CALL_BYTES 2 /* of the instruction */

/* Calls that newer machines do without. There, each needs a number that no call has. */
#define OLD_SYS_epoll_wait SYS_epoll_wait
#define OLD_SYS_fork SYS_fork
#define OLD_SYS_pause SYS_pause
#define OLD_SYS_poll SYS_poll
#define OLD_SYS_select SYS_select
#define OLD_SYS_vfork SYS_vfork

struct system_call {
	long number; /* negative if the thread is in none */
	uint64_t args[6];
};

static inline struct system_call system_call_in(const struct user_regs_struct *registers)
{
	return (struct system_call){ (long)registers->orig_rax,
				     { registers->rdi, registers->rsi, registers->rdx,
				       registers->r10, registers->r8, registers->r9 } };
}

static inline long system_call_result(const struct user_regs_struct *registers)
{
	return (long)registers->rax;
}

static inline void system_call_set_result(struct user_regs_struct *registers, long result)
{
	registers->rax = result;
}

/* So that the kernel does not start the call again, whatever its result. */
static inline void system_call_forget(struct user_regs_struct *registers)
{
	registers->orig_rax = -1;
}

/* Whether the thread is on its way out of a call. At the start of a signal handler it is not,
 * though orig_rax still names the call that was interrupted. */
static inline bool system_call_is_returning(const struct user_regs_struct *registers)
{
	return registers_are_native(registers) && (long)registers->orig_rax >= 0 &&
	       registers->rcx == registers->rip;
}

/* Puts the thread on its way out of this call, to the instruction at `ip`. */
static inline void system_call_put(struct user_regs_struct *registers,
				   const struct system_call *call, long result, uint64_t ip,
				   uint64_t sp)
{
	registers->orig_rax = call->number;
	registers->rdi = call->args[0];
	registers->rsi = call->args[1];
	registers->rdx = call->args[2];
	registers->r10 = call->args[3];
	registers->r8 = call->args[4];
	registers->r9 = call->args[5];
	registers->rax = result;
	registers->rip = registers->rcx = ip;
	registers->rsp = sp;
}
