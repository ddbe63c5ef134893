/* walkers/mimalloc/segment_collect.h: what mimalloc 2 would give back of its segments. */
#pragma once
#include "walkers/mimalloc/segment_layout.h"

struct segment {
	struct span span;
	uint64_t purge_mask[SEGMENT_SLICES / 64];
	bool is_abandoned;
	bool is_mains;
	bool has_empty_page;
};

/* Makes those extents returnable. Both the table and the struct segment are in address order. */
void segment_collect_forecast(struct extent_heap *heap, const GArray *segments,
			      const struct segment_layout *layout);
