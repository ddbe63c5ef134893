/* ptrace/sleeps.h: what may be done with a thread that sleeps in a system call. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#include "machine/system_call.h"

/* Whether the call may be in the middle of changing, copying or lending out the address space. */
bool sleep_involves_memory(const struct user_regs_struct *registers);

/* Whether the kernel itself would take the call up again after an interrupt, with the same
 * deadline and nothing lost. `is_filtered` says that the thread is under seccomp. */
bool sleep_resumes_exactly(uint32_t tid, const struct user_regs_struct *registers,
			   bool is_filtered);

enum interrupt_cost {
	INTERRUPT_IS_FREE,     /* the call can be carried on exactly */
	INTERRUPT_NEEDS_START, /* it can if it is known when it began */
	INTERRUPT_RESTARTS_TIMEOUT,
	INTERRUPT_MAY_CUT_SHORT,
};

/* For a thread that need not be traced. `is_interruptible` is false in a wait for a disk. */
enum interrupt_cost sleep_interrupt_cost(uint32_t pid, uint32_t tid, struct system_call call,
					 bool is_interruptible);
