/* leaks/kernel_roots.h: the pointers that a process has left with the kernel, and can get
 * back. A server's only pointer to a connection may be one of them. */
#pragma once
#include "memory/memory_view.h"
#include "proc/process.h"

/* The caller releases all of it. */
struct kernel_roots {
	GArray *of_epolls; /* uint64_t */
	GArray *others;
	bool is_from_proc; /* alone, which shows only epoll instances and timers */
	char *doubt;	   /* why there are likely to be more, as a clause; or NULL */
};

/* Call it before the process's memory is read: requests go on completing, into that memory.
 * `threads` has struct held_thread, or is NULL for a running process, for which BPF is not used. */
struct kernel_roots kernel_roots_find(const struct memory_view *memory, const GArray *threads);

/* Before a stop: the doubt that a search is already sure to give, or NULL. The caller frees it. */
char *kernel_roots_foresee_doubt(struct process *process);
