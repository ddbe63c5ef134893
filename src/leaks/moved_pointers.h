/* leaks/moved_pointers.h: mends the graph of a process that ran while it was scanned.
 *
 * The head of a queue is freed while the heap is read, which cuts all the rest off. By the end,
 * what points to the head has moved on to a node that was still linked when it was read. */
#pragma once
#include "leaks/graph.h"
#include "memory/memory_view.h"

/* Reads variables again, and the small blocks that they point to, and adds a root for each pointer
 * that is new. One from a block is weak, since that block may have been reused. */
void moved_pointers_add(const struct memory_view *memory, struct block_table *table,
			struct graph *graph);
