/* machine/thread.h: what a stopped thread's registers say. */
#pragma once
#include <elf.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#include "heapwatch/saved_registers.h"

/* For PTRACE_GETREGSET: more than NT_PRFPREG has, where the CPU has more. */
#define ALL_VECTOR_REGISTERS NT_X86_XSTATE

/* What a function may use below its stack pointer. */
#define RED_ZONE_BYTES 128

/* Of a tracee. These fail unless it is stopped. */
static inline bool registers_read(uint32_t tid, struct user_regs_struct *registers)
{
	return ptrace(PTRACE_GETREGS, tid, 0, registers) == 0;
}

static inline bool registers_write(uint32_t tid, const struct user_regs_struct *registers)
{
	return ptrace(PTRACE_SETREGS, tid, 0, registers) == 0;
}

static inline struct user_regs_struct registers_from_saved(const struct hw_saved_registers *saved)
{
	struct user_regs_struct registers = { .fs_base = saved->fs_base,
					      .gs_base = saved->gs_base };
	memcpy(&registers, saved->general, sizeof(saved->general));
	return registers;
}

/* False in 32-bit code, whose system calls have other numbers. */
static inline bool registers_are_native(const struct user_regs_struct *registers)
{
	return registers->cs == 0x33;
}

static inline uint64_t registers_instruction_pointer(const struct user_regs_struct *registers)
{
	return registers->rip;
}

static inline void registers_jump(struct user_regs_struct *registers, uint64_t address)
{
	registers->rip = address;
}

static inline uint64_t registers_stack_pointer(const struct user_regs_struct *registers)
{
	return registers->rsp;
}
