#include "walkers/tcmalloc/tcmalloc.h"

#include "walkers/slot_report.h"
#include "walkers/tcmalloc/caches.h"

/* Leaves, records and caches are cut from chunks of this size, whose bounds tcmalloc forgets. */
#define CHUNK_BYTES (8ULL << 20)

static bool is_anonymous(const struct map_entry *region)
{
	return region->is_writable && !region->is_file;
}

/* struct span: the anonymous memory in which there is no span. */
static GArray *find_room(const struct tcmalloc_heap *heap)
{
	g_autoptr(GArray) anonymous = ARRAY_OF(struct span);
	GArray *room = ARRAY_OF(struct span);

	FOR_EACH(const struct map_entry, region, heap->base.memory->regions) {
		if (is_anonymous(region))
			g_array_append_val(anonymous,
					   ((struct span){ region->start, region->end }));
	}
	spans_join(anonymous);
	FOR_EACH(const struct span, range, anonymous) {
		g_autoptr(GArray) gaps = extents_gaps(&heap->base, *range);
		g_array_append_vals(room, gaps->data, gaps->len);
	}
	return room;
}

/* Claiming too much would hide the program's pointers from a leak scan, so this takes only what a
 * chunk must cover to fit in its room, and what lies between things of one chunk. Chunks are made
 * as the heap grows, so there are spans between two that are this near. */
static void add_metadata(struct tcmalloc_heap *heap)
{
	g_autoptr(GArray) rooms = find_room(heap);
	uint64_t last_end = 0;

	spans_join(heap->metadata);
	FOR_EACH(const struct span, known, heap->metadata) {
		const struct span *room = spans_find(rooms, known->start);
		struct span sure = *known;

		if (!room || known->end > room->end)
			continue;
		if (room->end - room->start >= CHUNK_BYTES)
			sure = (struct span){ MIN(sure.start, room->end - CHUNK_BYTES),
					      MAX(sure.end, room->start + CHUNK_BYTES) };
		if (last_end > room->start && sure.start < last_end + CHUNK_BYTES / 2)
			sure.start = last_end;
		extents_add_range(&heap->base, EXTENT_RECORDS, sure.start, sure.end);
		last_end = MAX(last_end, sure.end);
	}
}

static bool walk_heap(struct memory_view *memory, const struct tcmalloc_tables *tables,
		      struct heap_sink *sink, uint32_t number)
{
	AUTO(tcmalloc_heap_free) struct tcmalloc_heap *heap = tcmalloc_heap_read(memory, tables);
	int64_t threads = tcmalloc_add_thread_caches(heap);

	if (threads < 0)
		return false;
	tcmalloc_add_transfer_caches(heap);
	add_metadata(heap);
	extents_add_range(&heap->base, EXTENT_RECORDS, tables->class_cache.start,
			  tables->map_root.end);
	extents_add_range(&heap->base, EXTENT_RECORDS, tables->central_lists,
			  tables->central_lists +
				  tables->class_count * sizeof(struct central_list));
	extents_sort(&heap->base);

	sink->arena(sink, (struct arena_facts){ number, threads, DECAY_UNKNOWN });
	slot_report(&heap->base, sink, number);
	return true;
}

bool tcmalloc_walk(struct memory_view *memory, const GArray *claimed G_GNUC_UNUSED,
		   struct heap_sink *sink)
{
	g_autoptr(GArray) copies = tcmalloc_tables_find(memory);
	uint32_t walked = 0;

	FOR_EACH(const struct tcmalloc_tables, tables, copies)
		walked += walk_heap(memory, tables, sink, walked);
	return walked;
}
