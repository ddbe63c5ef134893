#include "walkers/mimalloc/slice_arenas.h"

#include <sys/param.h>

#define RECORD_WORDS 20
#define FIRST_SIZE_WORD 4
#define CHUNK_BITS 512
/* Version 3.2 purges only whole huge pages, unless the kernel never makes them. */
#define BITMAPS_WORD_OF_3_2 11
#define HUGE_PAGE_SLICES 32
#define MOST_SLICES ((uint64_t)CHUNK_BITS * CHUNK_BITS)

/* The record points to each, and they lie in this order. */
enum bitmap {
	BITMAP_FREE,
	BITMAP_COMMITTED,
	BITMAP_DIRTY,
	BITMAP_PURGE,
	BITMAPS,
};

/* A bitmap begins with its count of chunks, and ends with the chunks. */
static bool read_bitmaps(const struct memory_view *memory, const uint64_t starts[BITMAPS],
			 struct slice_arena *arena)
{
	uint64_t chunks = howmany((arena->span.end - arena->span.start) / SLICE_BYTES, CHUNK_BITS);
	uint64_t chunk_bytes = chunks * CHUNK_BITS / 8, last = arena->span.start;
	uint64_t plain_bytes = starts[BITMAP_PURGE] - starts[BITMAP_DIRTY];

	for (size_t i = 0; i < BITMAPS; last = starts[i++]) {
		if (starts[i] <= last + (i ? chunk_bytes : 0) || starts[i] >= arena->header_end ||
		    memory_view_word(memory, starts[i]) != chunks)
			return false;
	}
	arena->free_bits = starts[BITMAP_COMMITTED] - chunk_bytes;
	arena->purge_bits = starts[BITMAP_PURGE] + plain_bytes - chunk_bytes;
	return starts[BITMAP_DIRTY] - starts[BITMAP_COMMITTED] == plain_bytes;
}

/* Versions add members, but keep the counts of all slices and of the header's together, and the
 * pointers to the bitmaps together after them. */
bool slice_arena_read(const struct memory_view *memory, uint64_t address, struct slice_arena *out)
{
	uint64_t words[RECORD_WORDS];

	if (address % SLICE_BYTES || address >= ADDRESS_LIMIT)
		return false;
	memory_view_words(memory, address, words, RECORD_WORDS);
	for (size_t sizes = FIRST_SIZE_WORD; sizes + 2 + BITMAPS <= RECORD_WORDS; sizes++) {
		uint64_t slices = words[sizes], header_slices = words[sizes + 1];

		if (!header_slices || header_slices >= slices || slices > MOST_SLICES)
			continue;
		*out = (struct slice_arena){ { address, address + slices * SLICE_BYTES },
					     .header_end = address + header_slices * SLICE_BYTES };
		for (size_t i = sizes + 2; i + BITMAPS <= RECORD_WORDS; i++) {
			bool is_3_2 = sizes == FIRST_SIZE_WORD + 1 && i == BITMAPS_WORD_OF_3_2;

			out->purged_together = is_3_2 ? HUGE_PAGE_SLICES : 1;
			if (read_bitmaps(memory, &words[i], out))
				return true;
		}
	}
	return false;
}

/* Whether the aligned group of `count` bits that has the slice's is all ones. */
static bool has_bits(const struct memory_view *memory, uint64_t bits, uint64_t slice,
		     unsigned count)
{
	uint64_t mask = ((1ULL << count) - 1) << slice % 64 / count * count;
	return (memory_view_word(memory, bits + slice / 64 * 8) & mask) == mask;
}

bool slice_arena_is_free(const struct memory_view *memory, const struct slice_arena *arena,
			 uint64_t address)
{
	return has_bits(memory, arena->free_bits, (address - arena->span.start) / SLICE_BYTES, 1);
}

enum extent_kind slice_arena_kind_at(const struct memory_view *memory,
				     const struct slice_arena *arena, uint64_t address)
{
	uint64_t slice = (address - arena->span.start) / SLICE_BYTES;
	struct memory_id id;

	if (address < arena->header_end)
		return EXTENT_RECORDS;
	if (slice_arena_is_free(memory, arena, address))
		return has_bits(memory, arena->purge_bits, slice, arena->purged_together)
			       ? EXTENT_RETURNABLE
			       : EXTENT_FREE;

	/* Threads' heaps are in slices that begin with a link, and then say where they are. */
	memory_view_read(memory, address + 8, &id, sizeof(id));
	return id.kind == MEMORY_OF_ARENA && id.arena == arena->span.start && id.slice == slice &&
			       id.slices == 1
		       ? EXTENT_RECORDS
		       : EXTENT_UNREAD;
}
