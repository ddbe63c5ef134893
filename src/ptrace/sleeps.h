/* ptrace/sleeps.h: what may be done with a thread that sleeps in a system call. */
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <sys/user.h>

/* Whether the call may be in the middle of changing, copying or lending out the address space. */
bool sleep_involves_memory(const struct user_regs_struct *registers);

/* Whether the kernel itself would take the call up again after an interrupt, with the same
 * deadline and nothing lost. `is_filtered` says that the thread is under seccomp. */
bool sleep_resumes_exactly(uint32_t tid, const struct user_regs_struct *registers,
			   bool is_filtered);
