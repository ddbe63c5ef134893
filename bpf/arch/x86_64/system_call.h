/* system_call.h: the system call in the registers that a thread entered the kernel with. */
#pragma once
#include "registers.h"

/* The result replaces ENOSYS before the sys_exit tracepoint. */
static __always_inline bool call_is_under_way(const struct pt_regs *regs)
{
	const long enosys = 38;
	return (long)syscall_number(regs) >= 0 && (long)regs->ax == -enosys;
}

/* TIF_SIGPENDING, from the flags of a thread that has it set. It is bit 2 in older kernels, and
 * bit 1 in those with generic flags. */
static __always_inline __u64 signal_pending_flag_in(__u64 thread_flags)
{
	return thread_flags & 1 << 2 ?: 1 << 1;
}
