/* proc/hold.h: stops every thread of a process with ptrace, and lets them go again.
 *
 * Signals are passed on, interrupted system calls start again, and a process that was stopped stays
 * stopped. If heapwatch dies, the threads resume by themselves. Ctrl-Z waits for the end.
 * The kernel ties a tracee to one thread, so one thread makes all these calls. */
#pragma once
#include <sys/user.h>

#include "proc/process.h"

struct held_thread {
	uint32_t tid;
	bool was_stopped; /* by job control */
	struct user_regs_struct registers;
	GBytes *vector_registers; /* for a leak scan, in no set layout */
};

struct hold;

/* Fails with -EBUSY if the process is traced already, -ETIMEDOUT if a thread has not stopped in
 * time, and -ESRCH if it has gone. A command that this thread holds at its launch may be held too,
 * and is still held afterwards; one with an escort keeps it. A thread that has not stopped in time
 * becomes one of proc/latecomers.h. */
int hold_begin(struct process *process, uint64_t timeout_ns, struct error *err, struct hold **out);
void hold_end(struct hold *hold);
DEFINE_AUTO(struct hold, hold_end)

size_t hold_thread_count(const struct hold *hold); /* at least 1 */
struct held_thread *hold_thread(const struct hold *hold, size_t index);
