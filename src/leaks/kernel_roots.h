/* leaks/kernel_roots.h: the pointers that a stopped process has left with the kernel, and can get
 * back. A server's only pointer to a connection may be one of them. */
#pragma once
#include "memory/memory_view.h"

/* Appends them as uint64_t. Returns NULL, or why there may be more, as a clause to g_free. Call it
 * before the process's memory is read: requests go on completing, into that memory. */
char *kernel_roots_find(uint32_t tid, const struct memory_view *memory, GArray *of_epolls,
			GArray *others);
