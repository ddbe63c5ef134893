/* leaks/uring_roots.h: the user data of a stopped process's io_uring requests. */
#pragma once
#include "memory/kernel_view.h"

/* Appends to `words`, and returns how many requests are in flight but on no list, as those that a
 * device is working on are. `tasks` has all its threads, and `files` the rings that it has open.
 * All three hold uint64_t. */
uint64_t uring_roots_find(struct kernel_view *view, const GArray *tasks, const GArray *files,
			  GArray *words);
