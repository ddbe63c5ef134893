/* leaks/kernel_roots.h: the pointers that a process has left with the kernel, and can get
 * back. A server's only pointer to a connection may be one of them. */
#pragma once
#include "memory/memory_view.h"

/* Appends them as uint64_t. Returns NULL, or why there may be more, as a clause to g_free. Call it
 * before the process's memory is read: requests go on completing, into that memory.
 * `threads` has struct held_thread, or is NULL for a running process. Of that, or without BPF, only
 * /proc is read, which shows epoll instances and timers. */
char *kernel_roots_find(const struct memory_view *memory, const GArray *threads, GArray *of_epolls,
			GArray *others);
