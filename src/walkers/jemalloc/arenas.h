/* walkers/jemalloc/arenas.h: each arena's own record, for its settings and its threads. */
#pragma once
#include "walkers/walker.h"

struct jemalloc_arena {
	struct arena_facts facts;
	struct span
		head; /* the part with its lists of threads' caches; empty if it was not found */
};

/* struct jemalloc_arena, one for each chain of `bases`. `pointers` is from jemalloc_trees_find. */
GArray *jemalloc_arenas_find(const struct memory_view *memory, const GArray *bases,
			     const GArray *pointers);

/* Two jemallocs in a process use the same numbers. Then only what their arenas agree on is told. */
void jemalloc_arenas_tell(GArray *arenas, struct heap_sink *sink);
