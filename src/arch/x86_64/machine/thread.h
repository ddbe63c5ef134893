/* machine/thread.h: what a stopped thread's registers say. */
#pragma once
#include <stdint.h>
#include <sys/user.h>

/* What a function may use below its stack pointer. */
#define RED_ZONE_BYTES 128

static inline uint64_t registers_stack_pointer(const struct user_regs_struct *registers)
{
	return registers->rsp;
}

static inline uint64_t registers_thread_pointer(const struct user_regs_struct *registers)
{
	return registers->fs_base;
}
