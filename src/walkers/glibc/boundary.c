#include "walkers/glibc/boundary.h"

#include "walkers/glibc/arenas.h"
#include "walkers/glibc/chunk.h"

#define STEPS_AFTER_DAMAGE 8
#define STEPS_AT_START 32
#define MOST_BYTES_BEFORE_CHUNKS (64U << 10) /* such as a static program's thread-local storage */

struct chain_test {
	struct glibc_boundary_search *search;
	struct chunk_rules rules;
	uint64_t top;
};

enum chain_strength {
	CHAIN_NONE,
	CHAIN_LIKELY, /* its first link may be a program's number that happens to lead to a chunk */
	CHAIN_SURE,
};

struct glibc_boundary_search glibc_boundary_search_of(struct memory_view *memory)
{
	uint64_t pages = spans_bytes(memory->runs) / page_bytes();
	return (struct glibc_boundary_search){ memory, (int64_t)(4 * pages + (1 << 16)) };
}

static struct chain_test test_of(struct glibc_boundary_search *search,
				 const struct glibc_heap *heap)
{
	return (struct chain_test){ search, chunk_rules_of(search->memory, heap),
				    glibc_arena_top(search->memory, heap->arena).start };
}

static bool may_read(struct glibc_boundary_search *search, uint64_t address)
{
	const struct span *buffered = &search->memory->buffered;

	return (address >= buffered->start && address < buffered->end) ||
	       !memory_view_has(search->memory, address) || search->far_reads_left-- > 0;
}

/* Swapped out, or past where a core is cut. A core has no pages of zeros either. */
static bool is_missing(const struct chain_test *test, uint64_t address)
{
	const struct memory_view *memory = test->search->memory;

	return memory->is_core ? !glibc_next_run(memory, address, UINT64_MAX).end
			       : spans_find(memory->swapped, address) != NULL;
}

static enum chain_strength strength_of(struct chain_test *test, uint64_t first, int steps)
{
	const struct memory_view *memory = test->search->memory;
	uint64_t words[CHUNK_WORDS], next[CHUNK_WORDS], chunk = first;

	memory_view_words(memory, chunk, words, CHUNK_WORDS);
	for (int step = 0; step < steps && chunk != test->top; step++) {
		uint64_t following = chunk + chunk_bytes(words[CHUNK_SIZE]);

		if (step && !test->top && chunk_reaches_end(&test->rules, chunk, words[CHUNK_SIZE]))
			break;
		if (!chunk_has_next(&test->rules, chunk, words[CHUNK_SIZE]) ||
		    !may_read(test->search, following))
			return CHAIN_NONE;
		memory_view_words(memory, following, next, CHUNK_WORDS);

		enum chunk_shape shape = chunk_shape_of(&test->rules, chunk, words, next);
		if (shape == CHUNK_IS_FENCE)
			break;
		/* A page that is missing ends a true chain as well. */
		if (shape == CHUNK_IS_BROKEN)
			return step >= STEPS_AFTER_DAMAGE / 2 && is_missing(test, following)
				       ? CHAIN_LIKELY
				       : CHAIN_NONE;
		if (shape == CHUNK_IS_BINNED && may_read(test->search, words[CHUNK_FORWARD]) &&
		    chunk_is_linked(memory, chunk, words))
			return chunk == first ? CHAIN_SURE : CHAIN_LIKELY;
		memcpy(words, next, sizeof(words));
		chunk = following;
	}
	return chunk == first ? CHAIN_SURE : CHAIN_LIKELY;
}

/* Nothing has written the word before the size, and no free chunk comes before. */
static bool may_start_heap(const uint64_t *header)
{
	return !header[CHUNK_PREVIOUS_SIZE] && header[CHUNK_SIZE] > CHUNK_LEAST_BYTES &&
	       (header[CHUNK_SIZE] & CHUNK_LOW_BITS) == CHUNK_PREVIOUS_USED;
}

bool glibc_boundary_starts_heap(struct glibc_boundary_search *search, const struct glibc_heap *heap,
				uint64_t chunk)
{
	uint64_t header[2];

	memory_view_words(search->memory, chunk, header, G_N_ELEMENTS(header));
	if (!may_start_heap(header))
		return false;

	struct chain_test test = test_of(search, heap);
	return strength_of(&test, chunk, STEPS_AT_START) != CHAIN_NONE;
}

static uint64_t scan(struct glibc_boundary_search *search, const struct glibc_heap *heap,
		     uint64_t start, uint64_t end, bool is_after_gap)
{
	struct memory_view *memory = search->memory;
	struct chain_test test = test_of(search, heap);
	uint64_t limit = test.top >= start ? MIN(test.top, test.rules.end) : test.rules.end;

	for (struct span run = { .end = start };
	     (run = glibc_next_run(memory, run.end, MIN(limit, end))).end;) {
		for (uint64_t chunk = run.start; chunk < run.end; chunk += CHUNK_ALIGNMENT) {
			const uint64_t *header = memory_view_ahead(memory, chunk, CHUNK_HEADER);
			uint64_t size = chunk_bytes(header[CHUNK_SIZE]);

			if (!chunk_has_next(&test.rules, chunk, header[CHUNK_SIZE]) ||
			    (is_after_gap && !may_start_heap(header)))
				continue;

			enum chain_strength strength = strength_of(
				&test, chunk, is_after_gap ? STEPS_AT_START : STEPS_AFTER_DAMAGE);
			if (strength != CHAIN_NONE)
				return strength == CHAIN_SURE || is_after_gap ? chunk
									      : chunk + size;
		}
	}
	return limit < test.rules.end ? limit : heap->span.end;
}

uint64_t glibc_boundary_after_gap(struct glibc_boundary_search *search,
				  const struct glibc_heap *heap, uint64_t start)
{
	return scan(search, heap, start, heap->span.end, true);
}

uint64_t glibc_boundary_after_damage(struct glibc_boundary_search *search,
				     const struct glibc_heap *heap, uint64_t start)
{
	return scan(search, heap, start, heap->span.end, false);
}

bool glibc_boundary_finds_chunks(struct glibc_boundary_search *search,
				 const struct glibc_heap *heap)
{
	struct span run = glibc_next_run(search->memory, heap->span.start, heap->span.end);
	bool has_start = !spans_overlap(search->memory->swapped, heap->span);

	return run.end && scan(search, heap, run.start,
			       has_start ? run.start + MOST_BYTES_BEFORE_CHUNKS : heap->span.end,
			       has_start) < heap->span.end;
}
