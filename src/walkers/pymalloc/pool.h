/* walkers/pymalloc/pool.h: one pool, and which of its blocks are free. */
#pragma once
#include "walkers/walker.h"

#define POOL_CLASSES 32
#define POOL_GRAIN_BYTES 16
#define SMALL_POOL_BYTES (4U << 10) /* up to 3.9, and in builds without the radix tree */
#define LARGE_POOL_BYTES (16U << 10)

struct pool_header {
	uint32_t live_count;
	uint32_t padding;
	uint64_t first_free;
	uint64_t next;
	uint64_t previous;
	uint32_t arena_index;
	uint32_t size_class;
	uint32_t fresh_offset; /* of the first block that has never been on the free list */
	uint32_t last_offset;  /* past which no block fits */
};

/* The size of the pool that begins with this, or 0 if it is no header. */
uint32_t pool_bytes_of(const struct pool_header *header);

/* Tells the sink of its pieces. */
void pool_report(struct memory_view *memory, struct span pool, uint32_t arena_index,
		 struct heap_sink *sink);
