#include "leaks/bookkeeping.h"

#include <sys/param.h>

#include "base/page.h"
#include "leaks/thread_layout.h"
#include "ptrace/hold.h"

/* A glibc chunk is two words of header, then the block or, when free, its links. The header's
 * first word doubles as the last of the block before. */
#define CHUNK_HEADER_BYTES 16
#define CHUNK_FLAGS 7ULL
#define CHUNK_IS_MAPPED 2
#define CHUNK_MAX_SLACK 48
enum chunk_field {
	CHUNK_NEXT = 16,
	CHUNK_PREVIOUS = 24,
	CHUNK_NEXT_SIZE = 32,
	CHUNK_PREVIOUS_SIZE = 40,
};
#define ARENA_WORDS 268 /* up to the last of its 127 bins, which is always empty */
#define FEWEST_EMPTY_BINS 8

#define MOST_RESERVE_BYTES (1 << 20)

#define BASE_ALIGNMENT (2ULL << 20)
#define FEWEST_CACHE_BINS 24
#define SEARCHED_TLS_WORDS 8192

/* For allocators with four size classes to each doubling. Some have more. */
static uint64_t class_bytes(uint64_t size)
{
	uint64_t step = size <= 8 ? 8 : MAX(16, (1ULL << g_bit_storage(size - 1)) / 8);
	return roundup(MAX(size, 1), step);
}

bool bookkeeping_may_adjoin(const struct listed_block *block, const struct nodes *nodes)
{
	uint64_t size = block->size_bytes;
	return !nodes->glibc && (size == class_bytes(size) || (!nodes->jemalloc && size % 16 == 0));
}

bool bookkeeping_is_in_slack(const struct memory_view *memory, const struct nodes *nodes,
			     const struct listed_block *block, uint64_t address)
{
	uint64_t size = block->size_bytes, offset = address - block->address;

	if (nodes->glibc && offset <= 2 * size + page_bytes()) {
		uint64_t header = memory_view_word(memory, block->address - 8);
		bool mapped = header & CHUNK_IS_MAPPED;
		uint64_t usable = (header & ~CHUNK_FLAGS) - (mapped ? CHUNK_HEADER_BYTES : 8);
		if (usable >= size && (mapped || usable - size <= CHUNK_MAX_SLACK))
			return offset < usable;
	}
	return offset < class_bytes(size);
}

/* An empty bin is two links to a chunk that would start just before them. */
static bool is_in_arena(const struct memory_view *memory, uint64_t source)
{
	uint64_t words[ARENA_WORDS];
	unsigned empty_bins = 0;

	memory_view_words(memory, source, words, ARENA_WORDS);
	for (size_t i = 0; i + 1 < ARENA_WORDS; i++)
		empty_bins +=
			words[i] == source + i * 8 - CHUNK_HEADER_BYTES && words[i + 1] == words[i];
	return empty_bins >= FEWEST_EMPTY_BINS;
}

static bool is_chunk_link(const struct memory_view *memory, uint64_t source, uint64_t pointer,
			  const struct listed_block *block)
{
	uint64_t chunk_bytes =
		MAX(2 * CHUNK_HEADER_BYTES, roundup((uint64_t)block->size_bytes + 8, 16));
	if (pointer != block->address + chunk_bytes - CHUNK_HEADER_BYTES)
		return false;

	if (is_in_arena(memory, source))
		return true;

	/* A free chunk ends with its size. It is in rings, so what a link leads to links back. */
	uint64_t free_bytes = memory_view_word(memory, pointer + 8) & ~CHUNK_FLAGS;
	if (!free_bytes || memory_view_word(memory, pointer + free_bytes) != free_bytes)
		return false;
	return source == memory_view_word(memory, pointer + CHUNK_NEXT) + CHUNK_PREVIOUS ||
	       source == memory_view_word(memory, pointer + CHUNK_PREVIOUS) + CHUNK_NEXT ||
	       source ==
		       memory_view_word(memory, pointer + CHUNK_NEXT_SIZE) + CHUNK_PREVIOUS_SIZE ||
	       source == memory_view_word(memory, pointer + CHUNK_PREVIOUS_SIZE) + CHUNK_NEXT_SIZE;
}

/* Beside that pointer, the allocator keeps the end of the pages that it has in reserve. */
static bool is_frontier(const struct memory_view *memory, uint64_t source, uint64_t pointer,
			const struct listed_block *block)
{
	uint64_t words[3];

	if (pointer != block->address + block->size_bytes || source % 8)
		return false;
	memory_view_words(memory, source - 8, words, G_N_ELEMENTS(words));
	for (size_t i = 0; i < G_N_ELEMENTS(words); i += 2) {
		if (words[i] % page_bytes() == 0 && words[i] - pointer <= MOST_RESERVE_BYTES)
			return true;
	}
	return false;
}

bool bookkeeping_is_allocators(const struct memory_view *memory, const struct nodes *nodes,
			       uint64_t source, uint64_t pointer, const struct listed_block *block)
{
	return (!nodes->is_walked && is_chunk_link(memory, source, pointer, block)) ||
	       (nodes->never_frees && is_frontier(memory, source, pointer, block));
}

/* jemalloc takes its records from "base" blocks. Each begins with its size, the next one, and a
 * record of the part that is still unused, which reaches to its end. */
static uint64_t base_bytes(const struct memory_view *memory, uint64_t address)
{
	struct {
		uint64_t bytes, next, bits, unused, unused_bytes;
	} base;

	memory_view_words(memory, address, (uint64_t *)&base, sizeof(base) / 8);
	bool fits = base.bytes % BASE_ALIGNMENT == 0 && base.next % BASE_ALIGNMENT == 0 &&
		    base.unused > address && base.unused_bytes < base.bytes &&
		    base.unused + base.unused_bytes == address + base.bytes;
	return fits ? base.bytes : 0;
}

static void add_bases(GArray *spans, const struct memory_view *memory)
{
	FOR_EACH(const struct span, run, memory->runs) {
		for (uint64_t at = roundup(run->start, BASE_ALIGNMENT); at < run->end;
		     at += BASE_ALIGNMENT) {
			struct span base = { at, at + base_bytes(memory, at) };
			if (base.end > at)
				g_array_append_val(spans, base);
		}
	}
}

/* jemalloc 5.3 has one of these for each size class in a thread's storage. Their stacks lie end
 * to end, and an entry that has been handed out is not cleared. */
struct cache_bin {
	uint64_t head;
	uint64_t requests;
	uint16_t low_water; /* these three are the low bits of addresses */
	uint16_t full;
	uint16_t empty;
	uint16_t padding;
};

static struct span stack_of_bin(const struct cache_bin *bin)
{
	uint16_t used = bin->empty - (uint16_t)bin->head, room = bin->empty - bin->full;
	if (!room || used > room || bin->head % 8 || bin->head < page_bytes())
		return (struct span){ 0 };
	return (struct span){ bin->head + used - room, bin->head + used };
}

static void add_cache(GArray *spans, const struct memory_view *memory,
		      const struct held_thread *thread)
{
	const size_t bin_words = sizeof(struct cache_bin) / 8;
	g_autofree uint64_t *words = g_new(uint64_t, SEARCHED_TLS_WORDS);
	struct span tls =
		tls_span(tcb_address(&thread->registers), SEARCHED_TLS_WORDS * sizeof(*words));
	memory_view_words(memory, tls.start, words, SEARCHED_TLS_WORDS);

	for (size_t first = 0; first < SEARCHED_TLS_WORDS; first++) {
		struct span all = { 0 };
		size_t bins = 0;
		for (; first + (bins + 1) * bin_words <= SEARCHED_TLS_WORDS; bins++) {
			struct cache_bin bin;
			memcpy(&bin, words + first + bins * bin_words, sizeof(bin));
			struct span stack = stack_of_bin(&bin);
			if (!stack.end || (bins && stack.start != all.end))
				break;
			all = (struct span){ bins ? all.start : stack.start, stack.end };
		}
		if (bins >= FEWEST_CACHE_BINS) {
			g_array_append_val(spans, all);
			return;
		}
	}
}

void bookkeeping_add_jemalloc(const struct memory_view *memory, const GArray *threads,
			      GArray *spans)
{
	add_bases(spans, memory);
	for (guint i = 0; spans->len && i < threads->len; i++)
		add_cache(spans, memory, &g_array_index(threads, struct held_thread, i));
	spans_join(spans);
}
