/* walkers/jemalloc/bases.h: the "base" blocks, from which jemalloc takes its own records.
 * Each arena has a chain of them. Arena 0's also hold what belongs to the whole allocator. */
#pragma once
#include "memory/memory_view.h"
#include "walkers/jemalloc/layout.h"

struct jemalloc_base {
	struct span span;
	uint64_t older; /* the block before it in its chain; 0 in the first, which has the arena */
	uint32_t arena; /* 0 if the chain is broken */
	struct jemalloc_build build;
};

/* struct jemalloc_base, in address order, of every jemalloc whose layout is known. */
GArray *jemalloc_bases_find(const struct memory_view *memory);
