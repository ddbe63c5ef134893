#include "walkers/jemalloc/arenas.h"

#include "walkers/jemalloc/bases.h"

#define SEARCHED_WORDS (24 << 10) /* an arena has up to 80 KiB, and is early in its block */
#define MOST_THREADS (1 << 22)

/* The part of a decay's record that follows its lock. */
enum decay_word {
	DECAY_MS,
	DECAY_STEP_NS,
	DECAY_EPOCH,
	DECAY_JITTER,
	DECAY_WORDS
};
#define DECAY_STEPS 200
#define MOST_LOCK_BYTES 256
#define MOST_DECAY_RECORD_WORDS (DECAY_STEPS + 48)

/* The jitter is seeded with the record's address, and stays so unless the time is positive. */
static bool is_decay(const uint64_t *words, uint64_t address)
{
	int64_t time_ms = (int64_t)words[DECAY_MS];

	if (time_ms > 0)
		return time_ms < INT64_MAX / 1000000 &&
		       words[DECAY_STEP_NS] == words[DECAY_MS] * 1000000 / DECAY_STEPS;
	return time_ms >= -1 && words[DECAY_JITTER] < address &&
	       address - words[DECAY_JITTER] <= MOST_LOCK_BYTES;
}

/* The index of the decay of dirty pages, which that of muzzy ones follows; or 0. */
static size_t find_dirty_decay(const uint64_t *words, uint64_t start)
{
	for (size_t i = 1, previous = 0; i + DECAY_WORDS <= SEARCHED_WORDS; i++) {
		if (!is_decay(words + i, start + i * sizeof(*words)))
			continue;
		if (previous && i - previous > DECAY_STEPS &&
		    i - previous <= MOST_DECAY_RECORD_WORDS)
			return previous;
		previous = i;
	}
	return 0;
}

/* The table of arenas points to each one's start, and no global points further in. */
static uint64_t last_pointer_below(const GArray *pointers, uint64_t address)
{
	guint index = numbers_from(pointers, address);
	return index ? g_array_index(pointers, uint64_t, index - 1) : 0;
}

static struct jemalloc_arena read_arena(const struct memory_view *memory,
					const struct jemalloc_base *base, const GArray *pointers,
					uint64_t *words)
{
	struct jemalloc_arena arena = { .facts = { base->arena, THREADS_UNKNOWN, DECAY_UNKNOWN } };
	uint64_t block = base->span.start;

	memory_view_read_fresh(memory, block, words, SEARCHED_WORDS * sizeof(*words));
	size_t decay = find_dirty_decay(words, block);
	if (!decay)
		return arena;
	arena.facts.decay_ms = (int64_t)words[decay];

	struct span head = { .end = block + decay * sizeof(*words) };
	head.start = last_pointer_below(pointers, head.end);
	if (head.start <= block)
		return arena;
	/* It begins with two counts: the threads that use it, and those that keep records in it. */
	uint64_t counts = words[(head.start - block) / sizeof(*words)];
	if ((uint32_t)counts <= MOST_THREADS && counts >> 32 <= MOST_THREADS) {
		arena.facts.threads = (uint32_t)counts;
		arena.head = head;
	}
	return arena;
}

GArray *jemalloc_arenas_find(const struct memory_view *memory, const GArray *bases,
			     const GArray *pointers)
{
	GArray *arenas = ARRAY_OF(struct jemalloc_arena);
	g_autofree uint64_t *words = g_new(uint64_t, SEARCHED_WORDS);

	FOR_EACH(const struct jemalloc_base, base, bases) {
		if (base->older)
			continue;
		struct jemalloc_arena arena = read_arena(memory, base, pointers, words);
		g_array_append_val(arenas, arena);
	}
	return arenas;
}

static int compare_numbers(const void *left, const void *right)
{
	const struct jemalloc_arena *a = left, *b = right;
	return COMPARE(a->facts.number, b->facts.number);
}

void jemalloc_arenas_tell(GArray *arenas, struct heap_sink *sink)
{
	g_array_sort(arenas, compare_numbers);
	for (size_t i = 0; i < arenas->len;) {
		struct arena_facts facts = g_array_index(arenas, struct jemalloc_arena, i).facts;

		for (i++; i < arenas->len; i++) {
			struct arena_facts twin =
				g_array_index(arenas, struct jemalloc_arena, i).facts;
			if (twin.number != facts.number)
				break;
			facts.threads = THREADS_UNKNOWN;
			if (twin.decay_ms != facts.decay_ms)
				facts.decay_ms = DECAY_UNKNOWN;
		}
		sink->arena(sink, facts);
	}
}
