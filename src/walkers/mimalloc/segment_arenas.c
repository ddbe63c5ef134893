#include "walkers/mimalloc/segment_arenas.h"

#include <sys/param.h>

#include "base/page.h"
#include "walkers/mimalloc/segment_layout.h"
#include "walkers/module_data.h"

#define MOST_ARENAS 256
#define MOST_ARENA_SEGMENTS (1U << 16)
#define MOST_TRIED_POINTERS (1U << 18)
#define RECORD_WORDS 24

/* Indexes of words. The bitmaps follow the record, and it points to all but the first. */
static const struct arena_layout {
	unsigned start; /* and then the counts of segments and of each bitmap's words */
	unsigned second_bitmap_pointer;
	unsigned purge_bitmap_pointer; /* or 0 */
	unsigned first_bitmap;
} arena_layouts[] = {
	{ 1, 6, 0, 8 },	   /* 2.0.9 */
	{ 4, 14, 16, 17 }, /* 2.1.2 */
	{ 4, 14, 16, 18 }, /* 2.1.7 */
	{ 4, 19, 21, 23 }, /* from 2.1.8 */
};

struct arena_search {
	const struct mimalloc_heap *heap;
	GArray *arenas;
	unsigned tried;
};

static bool read_arena(const struct memory_view *memory, uint64_t address,
		       struct segment_arena *out)
{
	uint64_t words[RECORD_WORDS];

	memory_view_words(memory, address, words, RECORD_WORDS);
	for (size_t i = 0; i < G_N_ELEMENTS(arena_layouts); i++) {
		const struct arena_layout *layout = &arena_layouts[i];
		uint64_t start = words[layout->start], count = words[layout->start + 1];
		uint64_t bitmap_words = words[layout->start + 2];
		uint64_t used_bits = address + layout->first_bitmap * 8ULL;

		if (start % SEGMENT_BYTES || !count || count > MOST_ARENA_SEGMENTS ||
		    bitmap_words != howmany(count, 64) ||
		    words[layout->second_bitmap_pointer] != used_bits + bitmap_words * 8)
			continue;
		*out = (struct segment_arena){ { start, start + count * SEGMENT_BYTES },
					       { address, used_bits + 2 * bitmap_words * 8 },
					       used_bits,
					       layout->purge_bitmap_pointer
						       ? words[layout->purge_bitmap_pointer]
						       : 0 };
		return spans_find(memory->regions, start);
	}
	return false;
}

/* A record is among the module's variables, or has pages to itself. */
static bool test_pointer(void *context, uint64_t address G_GNUC_UNUSED, uint64_t word)
{
	struct arena_search *search = context;
	const struct memory_view *memory = search->heap->base.memory;
	struct span data = search->heap->main_heap->data;
	struct segment_arena arena;

	if (word % (word >= data.start && word < data.end ? 8 : page_bytes()) ||
	    !memory_view_has(memory, word))
		return false;
	if (read_arena(memory, word, &arena) && !spans_overlap(search->arenas, arena.span))
		g_array_insert_val(search->arenas, spans_from(search->arenas, arena.span.start),
				   arena);
	return search->arenas->len >= MOST_ARENAS || ++search->tried >= MOST_TRIED_POINTERS;
}

GArray *segment_arenas_find(const struct mimalloc_heap *heap)
{
	struct arena_search search = { heap, .arenas = ARRAY_OF(struct segment_arena) };

	module_data_search(heap->base.memory, heap->main_heap->data, test_pointer, &search);
	return search.arenas;
}

static bool has_bit(const struct memory_view *memory, const struct segment_arena *arena,
		    uint64_t bits, uint64_t address)
{
	uint64_t index = (address - arena->span.start) / SEGMENT_BYTES;
	return bits && memory_view_word(memory, bits + index / 64 * 8) >> index % 64 & 1;
}

bool segment_arenas_is_free(const struct memory_view *memory, const GArray *arenas,
			    uint64_t address)
{
	const struct segment_arena *arena = spans_find(arenas, address);
	return arena && !has_bit(memory, arena, arena->used_bits, address);
}

static enum extent_kind kind_of_gap(const struct memory_view *memory,
				    const struct segment_arena *arena, uint64_t start)
{
	if (start % SEGMENT_BYTES)
		return EXTENT_FREE; /* after a huge block */
	if (has_bit(memory, arena, arena->used_bits, start))
		return EXTENT_UNREAD;
	return has_bit(memory, arena, arena->purge_bits, start) ? EXTENT_RETURNABLE : EXTENT_FREE;
}

void segment_arenas_add(struct mimalloc_heap *heap, const GArray *arenas)
{
	g_autoptr(GArray) gaps = ARRAY_OF(struct span);

	FOR_EACH(const struct segment_arena, arena, arenas) {
		g_autoptr(GArray) more = extents_gaps(&heap->base, arena->span);
		g_array_append_vals(gaps, more->data, more->len);
	}
	FOR_EACH(const struct span, gap, gaps) {
		const struct segment_arena *arena = spans_find(arenas, gap->start);

		for (uint64_t at = gap->start, end; at < gap->end; at = end) {
			end = MIN(gap->end, roundup(at + 1, SEGMENT_BYTES));
			extents_add_range(&heap->base, kind_of_gap(heap->base.memory, arena, at),
					  at, end);
		}
	}
	FOR_EACH(const struct segment_arena, arena, arenas)
		extents_add_range(&heap->base, EXTENT_RECORDS, arena->record.start,
				  arena->record.end);
}
