/* memory/shared_pages.h: the pages of shared mappings that are not in a process's page table.
 *
 * They keep their contents when they are evicted, swapped out, dropped with madvise or inherited
 * by a child. They are read from the file behind the mapping, which makes no page of a hole. That
 * may wait for a disk, so it is done after the process has been let go. */
#pragma once
#include "leaks/graph.h"
#include "memory/memory_view.h"

struct shared_pages;

struct shared_pages *shared_pages_find(const struct memory_view *memory);
void shared_pages_free(struct shared_pages *pages);

bool shared_pages_exist(const struct shared_pages *pages);

/* Returns the bytes read. Leaves a doubt in the graph if some could not be. */
int64_t shared_pages_add_roots(const struct shared_pages *pages, struct graph *graph);
