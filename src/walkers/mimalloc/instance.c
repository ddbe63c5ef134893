#include "walkers/mimalloc/instance.h"

#include "walkers/module_data.h"
#include "walkers/slot_report.h"

#define QUEUE_COUNT 75
#define DIRECT_PAGES_BYTES (129 * 8ULL) /* just before the queues */
#define MOST_COPIES 64
#define SOUGHT_QUEUE 13

/* Each queue ends with the size of its pages' slots. */
static const uint64_t queue_sizes[] = { 8,  8,	 16,  24,  32,	40,  48,  56,  64,  80,
					96, 112, 128, 160, 192, 224, 256, 320, 384, 448 };

struct heap_search {
	const struct memory_view *memory;
	GArray *found;
};

static bool has_queue_sizes(const struct memory_view *memory, uint64_t start, uint64_t queue_bytes)
{
	for (size_t i = 0; i < G_N_ELEMENTS(queue_sizes); i++) {
		if (memory_view_word(memory, start + (i + 1) * queue_bytes - 8) != queue_sizes[i])
			return false;
	}
	return true;
}

static bool test_queue(void *context, uint64_t address, uint64_t word)
{
	struct heap_search *search = context;

	if (word != queue_sizes[SOUGHT_QUEUE])
		return false;
	for (uint64_t queue_bytes = 24; queue_bytes <= 32; queue_bytes += 8) {
		uint64_t start = address + 8 - (SOUGHT_QUEUE + 1) * queue_bytes;

		if (!has_queue_sizes(search->memory, start, queue_bytes))
			continue;
		struct main_heap heap = { { start, start + QUEUE_COUNT * queue_bytes },
					  module_data_around(search->memory, address) };
		g_array_append_val(search->found, heap);
	}
	return search->found->len >= MOST_COPIES;
}

GArray *mimalloc_find_main_heaps(struct memory_view *memory)
{
	struct heap_search search = { memory, ARRAY_OF(struct main_heap) };

	FOR_EACH(const struct map_entry, region, memory->regions) {
		if (region->is_file && region->is_writable && !region->is_shared &&
		    module_data_search(memory, (struct span){ region->start, region->end },
				       test_queue, &search))
			break;
	}
	return search.found;
}

struct mimalloc_heap mimalloc_heap_new(struct memory_view *memory,
				       const struct main_heap *main_heap, slots_reader *read_slots)
{
	return (struct mimalloc_heap){ extent_heap_new(memory, read_slots), main_heap,
				       g_hash_table_new(NULL, NULL) };
}

void mimalloc_heap_finish(struct mimalloc_heap *heap, struct heap_sink *sink, uint32_t number)
{
	if (sink) {
		extents_add_range(&heap->base, EXTENT_RECORDS,
				  heap->main_heap->queues.start - DIRECT_PAGES_BYTES,
				  heap->main_heap->queues.end);
		extents_sort(&heap->base);
		sink->arena(sink, (struct arena_facts){ number, g_hash_table_size(heap->threads),
							DECAY_UNKNOWN });
		slot_report(&heap->base, sink, number);
	}
	extent_heap_clear(&heap->base);
	g_hash_table_unref(heap->threads);
}

bool mimalloc_slots_fit(const struct slots *slots, struct span span)
{
	return slots->slot_bytes && slots->slot_bytes % 8 == 0 && slots->start % 8 == 0 &&
	       slots->reserved && slots->capacity <= slots->reserved &&
	       slots->used <= slots->capacity && slots->start >= span.start &&
	       slots->start < span.end &&
	       slots->slot_bytes <= (span.end - slots->start) / slots->reserved;
}

/* Pages of one block come and go the most, so each counts as what it is now. */
void mimalloc_add_page(struct mimalloc_heap *heap, struct extent page, const struct slots *slots)
{
	struct span whole = page.span, slot = { slots->start, slots->start + slots->slot_bytes };
	bool has_lists = slots->lists[0] || slots->lists[1] || slots->remote_list;

	page.kind = EXTENT_SLOTS;
	page.used = slots->used;
	if (slots->reserved == 1 && slots->used == 1 && !has_lists) {
		page.span = slot;
		page.kind = EXTENT_BLOCK;
	}
	extents_add_range(&heap->base, EXTENT_RECORDS, whole.start, page.span.start);
	extents_add(&heap->base, page);
	extents_add_range(&heap->base, EXTENT_FREE, page.span.end, whole.end);
}
