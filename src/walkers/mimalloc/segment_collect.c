#include "walkers/mimalloc/segment_collect.h"

#include <sys/param.h>

#include "walkers/slot_lists.h"

static void return_masked_slices(struct extent_heap *marked, const struct segment *segment,
				 struct span free_slices)
{
	uint64_t at = free_slices.start;

	for (uint64_t slice = howmany(at - segment->span.start, SLICE_BYTES);
	     slice < SEGMENT_SLICES; slice++) {
		uint64_t start = segment->span.start + slice * SLICE_BYTES;

		if (start >= free_slices.end)
			break;
		if (!(segment->purge_mask[slice / 64] >> slice % 64 & 1))
			continue;
		extents_add_range(marked, EXTENT_FREE, at, start);
		at = start + SLICE_BYTES;
		extents_add_range(marked, EXTENT_RETURNABLE, start, at);
	}
	extents_add_range(marked, EXTENT_FREE, at, free_slices.end);
}

static bool is_empty(struct extent_heap *heap, struct span segment)
{
	for (size_t i = spans_from(heap->extents, segment.start); i < heap->extents->len; i++) {
		const struct extent *extent = &g_array_index(heap->extents, struct extent, i);

		if (extent->span.start >= segment.end)
			break;
		if (slot_lists_may_hold_blocks(heap, extent))
			return false;
	}
	return true;
}

/* mi_collect(true) on the main thread takes over the abandoned segments, and leaves those of other
 * threads alone. It gives back each that is empty. Of the others it purges the slices that were
 * waiting for that: always, or in older versions only when it frees more of them. */
void segment_collect_forecast(struct extent_heap *heap, const GArray *segments,
			      const struct segment_layout *layout)
{
	struct extent_heap marked = extent_heap_new(heap->memory, NULL);

	FOR_EACH(const struct extent, extent, heap->extents) {
		const struct segment *segment = spans_find(segments, extent->span.start);
		bool is_collected = segment && (segment->is_mains || segment->is_abandoned);

		if (is_collected && extent->span.start == segment->span.start &&
		    is_empty(heap, segment->span)) {
			extents_add_range(&marked, EXTENT_RETURNABLE, segment->span.start,
					  segment->span.end);
			INDEX_OF(extent) = spans_from(heap->extents, segment->span.end);
		} else if (is_collected && extent->kind == EXTENT_FREE &&
			   (layout->collect_purges || segment->is_abandoned ||
			    segment->has_empty_page)) {
			return_masked_slices(&marked, segment, extent->span);
		} else {
			extents_add(&marked, *extent);
		}
	}
	g_array_set_size(heap->extents, 0);
	g_array_append_vals(heap->extents, marked.extents->data, marked.extents->len);
	extent_heap_clear(&marked);
}
