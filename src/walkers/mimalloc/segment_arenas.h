/* walkers/mimalloc/segment_arenas.h: the reserves from which mimalloc 2 takes its segments. */
#pragma once
#include "walkers/mimalloc/instance.h"

struct segment_arena {
	struct span span;
	struct span record;
	uint64_t used_bits;  /* the addresses of bitmaps, with a bit for each segment's room */
	uint64_t purge_bits; /* or 0 */
};

/* struct segment_arena, in address order and with no overlaps. */
GArray *segment_arenas_find(const struct mimalloc_heap *heap);

/* False if no arena has the address. */
bool segment_arenas_is_free(const struct memory_view *memory, const GArray *arenas,
			    uint64_t address);

/* Adds their records, and what they have that is in no extent of the table, which is sorted. */
void segment_arenas_add(struct mimalloc_heap *heap, const GArray *arenas);
