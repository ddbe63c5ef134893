/* leaks/kernel_roots.h: the pointers that a stopped process has left with the kernel, and can get
 * back. A server's only pointer to a connection may be one of them. */
#pragma once
#include "memory/memory_view.h"

struct kernel_roots {
	GArray *of_epolls; /* uint64_t */
	GArray *others;	   /* likewise */
	char *doubt;	   /* why there may be more, as a clause; or NULL */
};

/* Call it before the process's memory is read: requests go on completing, into that memory. */
struct kernel_roots kernel_roots_find(uint32_t tid, const struct memory_view *memory);
void kernel_roots_clear(struct kernel_roots *roots);
