/* walkers/pymalloc/arena_table.h: finds pymalloc's table of arenas. No build exports its address,
 * so the way leads from the lists of partly used pools, which have a shape of their own. */
#pragma once
#include "memory/memory_view.h"

struct pool_arena {
	struct span span;
	struct span pools; /* those that have ever been used */
	uint32_t pool_bytes;
	uint32_t index; /* in the table, as its pools' headers have it */
};

/* struct pool_arena, in address order. It is empty if the process has none. */
GArray *pool_arenas_find(struct memory_view *memory);
