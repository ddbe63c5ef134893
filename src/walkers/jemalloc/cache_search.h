/* walkers/jemalloc/cache_search.h: finds all caches of one jemalloc, through its own lists. */
#pragma once
#include "walkers/jemalloc/cache.h"
#include "walkers/jemalloc/radix_tree.h"

/* struct cache_mark, in address order. `pointers` is from jemalloc_trees_find. */
GArray *jemalloc_marks_find(const struct memory_view *memory, const GArray *bases,
			    const GArray *arenas, const GArray *pointers,
			    const struct jemalloc_tree *tree);
