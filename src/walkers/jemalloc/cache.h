/* walkers/jemalloc/cache.h: one thread's cache, whose blocks their extents count as live.
 *
 * It has a bin for each size class, and each bin a stack of pointers. The stacks lie end to end in
 * one block of the heap. The bins point to nothing else, so they hide no leak. */
#pragma once
#include "memory/memory_view.h"
#include "walkers/jemalloc/layout.h"

enum cache_mark_kind {
	MARK_NONE,
	MARK_CACHED,
	MARK_DOUBTFUL, /* a stopped thread may have been moving it into or out of a cache */
	MARK_STACKS,   /* the block that has this address holds a cache's stacks */
};

struct cache_mark {
	uint64_t address;
	uint8_t size_class; /* of its bin */
	uint8_t kind;
};

struct cache_reading {
	const struct memory_view *memory;
	const GArray *bases;
	const struct jemalloc_layout *layout;
	GHashTable *seen; /* the caches, by address */
	GArray *marks;	  /* struct cache_mark */
};

/* Adds the marks of each new cache that starts among these words, which are those at `address`. */
void jemalloc_caches_read(struct cache_reading *reading, uint64_t address, const uint64_t *words,
			  size_t count);
