/* walkers/mimalloc/slice_arenas.h: the reserves from which mimalloc 3 takes its pages. Each begins
 * with its record and its bitmaps, which have a bit for each slice. */
#pragma once
#include "walkers/mimalloc/instance.h"

struct slice_arena {
	struct span span;
	uint64_t header_end;
	uint64_t free_bits; /* addresses */
	uint64_t purge_bits;
	unsigned purged_together; /* a purge takes only aligned groups of so many slices */
};

/* Where a page or another thing of the allocator's got its memory. */
struct memory_id {
	uint64_t arena; /* for MEMORY_OF_ARENA */
	uint32_t slice;
	uint32_t slices;
	uint32_t kind;
	bool is_pinned;
};

enum memory_kind {
	MEMORY_OF_SYSTEM = 4,
	MEMORY_OF_ARENA = 7,
};

bool slice_arena_read(const struct memory_view *memory, uint64_t address, struct slice_arena *out);

bool slice_arena_is_free(const struct memory_view *memory, const struct slice_arena *arena,
			 uint64_t address);

/* What a slice is that no page has. */
enum extent_kind slice_arena_kind_at(const struct memory_view *memory,
				     const struct slice_arena *arena, uint64_t address);
