#include "walkers/slot_report.h"

#include "walkers/slot_lists.h"

/* A heap is restless once the extents seen so far have moved by this share of its size. */
#define RESTLESS_DIVISOR 2000

struct kept_map {
	struct slots slots;
	uint64_t free_count;
	uint64_t is_free[];
};

struct reporter {
	struct extent_heap *heap;
	struct heap_sink *sink;
	uint64_t used_bytes;  /* at most */
	uint64_t moved_bytes; /* since the table was made */
	GPtrArray *kept;      /* once restless: a kept_map or NULL for each extent */
	struct slot_map map;
};

struct sized_extent {
	uint64_t slot_bytes;
	guint index;
};

static const struct extent *extent_at(const struct reporter *reporter, guint index)
{
	return &g_array_index(reporter->heap->extents, struct extent, index);
}

/* While a program frees in one extent it allocates in another with the same size of slot. Read far
 * apart in time, the two would count those blocks twice or never. So the rest of a restless heap is
 * mapped ahead, one size at a time, at the cost of reading it once more. */
static void map_by_size(struct reporter *reporter, guint first)
{
	struct extent_heap *heap = reporter->heap;
	struct slot_map *map = &reporter->map;
	g_autoptr(GArray) order = ARRAY_OF(struct sized_extent);

	reporter->kept = g_ptr_array_new_with_free_func(g_free);
	g_ptr_array_set_size(reporter->kept, (gint)heap->extents->len);
	for (guint i = first; i < heap->extents->len; i++) {
		const struct extent *extent = extent_at(reporter, i);

		if (extent->kind == EXTENT_SLOTS &&
		    heap->read_slots(heap, extent, false, &map->slots))
			g_array_append_val(order,
					   ((struct sized_extent){ map->slots.slot_bytes, i }));
	}
	g_array_sort(order, compare_leading_u64);
	FOR_EACH(const struct sized_extent, sized, order) {
		if (!slot_lists_map_own(heap, extent_at(reporter, sized->index), false, map))
			continue;
		struct kept_map *kept = g_malloc(sizeof(*kept) + slot_map_bytes(&map->slots));
		*kept = (struct kept_map){ map->slots, map->free_count };
		memcpy(kept->is_free, map->is_free, slot_map_bytes(&map->slots));
		reporter->kept->pdata[sized->index] = kept;
	}
}

static bool map_own_lists(struct reporter *reporter, guint index)
{
	const struct extent *extent = extent_at(reporter, index);
	struct slot_map *map = &reporter->map;

	if (!reporter->kept) {
		if (!slot_lists_map_own(reporter->heap, extent, true, map))
			return false;
		reporter->moved_bytes +=
			map->slots.slot_bytes *
			(MAX(map->slots.used, extent->used) - MIN(map->slots.used, extent->used));
		if (reporter->moved_bytes <= reporter->used_bytes / RESTLESS_DIVISOR)
			return true;
		map_by_size(reporter, index);
	}

	const struct kept_map *kept = reporter->kept->pdata[index];
	if (!kept)
		return false;
	map->slots = kept->slots;
	map->free_count = kept->free_count;
	memcpy(map->is_free, kept->is_free, slot_map_bytes(&kept->slots));
	return true;
}

static void report_slots(const struct slot_map *map, struct heap_sink *sink)
{
	const struct slots *slots = &map->slots;
	uint64_t at = slots->start, free_from = at;

	for (uint64_t i = 0; i < slots->capacity; i++, at += slots->slot_bytes) {
		if (slot_map_has(map->is_free, i))
			continue;
		if (free_from < at)
			sink->piece(sink, PIECE_FREE, (struct span){ free_from, at });
		free_from = at + slots->slot_bytes;
		sink->piece(sink, slot_map_has(map->is_doubtful, i) ? PIECE_UNREAD : PIECE_BLOCK,
			    (struct span){ at, free_from });
	}
	at = slots->start + slots->reserved * slots->slot_bytes;
	if (free_from < at)
		sink->piece(sink, PIECE_FREE, (struct span){ free_from, at });
}

static void report_extent(struct reporter *reporter, guint index)
{
	const struct extent *extent = extent_at(reporter, index);
	struct heap_sink *sink = reporter->sink;
	struct slot_map *map = &reporter->map;

	if (extent->kind == EXTENT_RECORDS)
		return;
	if (extent->kind != EXTENT_SLOTS) {
		sink->piece(sink, slot_lists_kind_of(reporter->heap, extent), extent->span);
	} else if (!map_own_lists(reporter, index)) {
		sink->piece(sink, PIECE_UNREAD, extent->span);
	} else {
		slot_lists_map_cached(reporter->heap, extent, map);
		if (extent->is_returnable_if_empty && map->free_count == map->slots.capacity)
			sink->piece(sink, PIECE_RETURNABLE, extent->span);
		else
			report_slots(map, sink);
	}
}

void slot_report(struct extent_heap *heap, struct heap_sink *sink, uint32_t arena)
{
	struct reporter reporter = { .heap = heap, .sink = sink };
	const struct extent *all = (const void *)heap->extents->data;
	guint count = heap->extents->len;

	FOR_EACH(const struct extent, extent, heap->extents) {
		if (extent->kind == EXTENT_SLOTS || extent->kind == EXTENT_BLOCK)
			reporter.used_bytes += extent->span.end - extent->span.start;
	}
	for (guint first = 0, end; first < count; first = end) {
		for (end = first + 1; end < count && all[end].span.start == all[end - 1].span.end;)
			end++;
		sink->area(sink, (struct span){ all[first].span.start, all[end - 1].span.end },
			   arena);
		for (guint i = first; i < end && !memory_view_has_failed(heap->memory); i++)
			report_extent(&reporter, i);
	}
	g_clear_pointer(&reporter.kept, g_ptr_array_unref);
}
