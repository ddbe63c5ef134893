#include "walkers/extents.h"

#define LEAST_SPARE_SLOTS (1 << 20)
#define LEAST_SPARE_SLOTS_OF_CORE (1 << 28) /* its pages of zeros are in no run */

/* A record of a few bytes can claim thousands of slots. A real slot has had a link of 8 bytes
 * written to it, and is mapped only a few times, so one for each written byte is plenty. */
struct extent_heap extent_heap_new(struct memory_view *memory, slots_reader *read_slots)
{
	uint64_t written_bytes = spans_bytes(memory->runs) + spans_bytes(memory->swapped);
	int64_t least = memory->is_core ? LEAST_SPARE_SLOTS_OF_CORE : LEAST_SPARE_SLOTS;

	return (struct extent_heap){ memory,
				     read_slots,
				     ARRAY_OF(struct extent),
				     ARRAY_OF(uint64_t),
				     .spare_slots = least + (int64_t)written_bytes,
				     .copy = g_byte_array_new() };
}

void extent_heap_clear(struct extent_heap *heap)
{
	g_array_unref(heap->extents);
	g_array_unref(heap->cached);
	g_byte_array_unref(heap->copy);
}

static bool holds_blocks(const struct extent *extent)
{
	return extent->kind == EXTENT_BLOCK || extent->kind == EXTENT_SLOTS;
}

void extents_add(struct extent_heap *heap, struct extent extent)
{
	GArray *extents = heap->extents;
	struct extent *last =
		extents->len ? &g_array_index(extents, struct extent, extents->len - 1) : NULL;

	if (extent.span.start >= extent.span.end || extent.span.end > ADDRESS_LIMIT)
		return;
	if (last && last->span.end == extent.span.start && last->kind == extent.kind &&
	    last->record == extent.record && !holds_blocks(last))
		last->span.end = extent.span.end;
	else
		g_array_append_val(extents, extent);
}

void extents_sort(struct extent_heap *heap)
{
	struct extent *all = (void *)heap->extents->data;
	guint kept = 0;

	g_array_sort(heap->extents, spans_compare);
	for (guint i = 0; i < heap->extents->len; i++) {
		struct extent extent = all[i], *last = kept ? &all[kept - 1] : NULL;

		if (last && extent.span.start < last->span.end) {
			if (holds_blocks(&extent) && !holds_blocks(last) &&
			    extent.span.start >= last->span.start) {
				last->span.end = extent.span.start;
				kept -= last->span.start == last->span.end;
			} else if (extent.span.end > last->span.end) {
				extent.span.start = last->span.end;
				extent.kind = holds_blocks(&extent) ? EXTENT_UNREAD : extent.kind;
			} else {
				continue;
			}
		}
		all[kept++] = extent;
	}
	g_array_set_size(heap->extents, kept);
}

GArray *extents_gaps(const struct extent_heap *heap, struct span range)
{
	GArray *gaps = ARRAY_OF(struct span);

	for (size_t i = spans_from(heap->extents, range.start); range.start < range.end; i++) {
		struct span next = i < heap->extents->len
					   ? g_array_index(heap->extents, struct extent, i).span
					   : (struct span){ range.end, range.end };
		struct span gap = { range.start, MIN(next.start, range.end) };

		if (gap.start < gap.end)
			g_array_append_val(gaps, gap);
		range.start = next.end;
	}
	return gaps;
}
