#include "walkers/jemalloc/cache.h"

#include <sys/param.h>

#define WORD_BYTES sizeof(uint64_t)
#define MOST_STACK_BYTES UINT16_MAX
#define MOST_MARKS (16 << 20)

/* A bin of any version. Its stack grows down, and has cached blocks from `head` up. */
struct bin_stack {
	struct span span;
	uint64_t stashed_end; /* below it are freed blocks that wait for a check of their bytes */
	uint64_t head;
	uint8_t size_class;
};

struct cache_stacks {
	bool is_collecting; /* the thread's latest call was one that flushes unused blocks */
	size_t count;
	struct bin_stack bins[JEMALLOC_MOST_CLASSES];
};

static bool is_in_base(const struct cache_reading *reading, uint64_t address)
{
	return spans_find(reading->bases, address);
}

/* From 5.3, a cache is a pointer to its "slow" part, and then the bins. The slow part ends with the
 * address of the stacks, and that of the cache. In a thread's storage it comes a little earlier. */
struct bin_from_5_3 {
	uint64_t head;
	uint64_t requests;
	uint16_t low_water; /* these three are the low bits of addresses */
	uint16_t full;
	uint16_t empty;
	uint16_t capacity;
};
#define SLOW_ARENA_WORD 5
#define MOST_SLOW_WORDS 48
#define MOST_SLOW_DISTANCE (8 << 10)
#define MOST_BINS_FROM_5_3 96
#define BEFORE_STACKS UINT64_C(0x7a7a7a7a7a7a7a7a)
#define AFTER_STACKS UINT64_C(0xa7a7a7a7a7a7a7a7)
#define EVENT_WORDS 40

/* 0 for a cache that has been turned off: it has no arena, and its stacks have been freed. */
static uint64_t stacks_from_5_3(const struct cache_reading *reading, uint64_t cache, uint64_t slow)
{
	uint64_t words[MOST_SLOW_WORDS];

	memory_view_words(reading->memory, slow, words, MOST_SLOW_WORDS);
	if (!is_in_base(reading, words[SLOW_ARENA_WORD]))
		return 0;
	for (size_t i = SLOW_ARENA_WORD + 1; i < MOST_SLOW_WORDS; i++) {
		if (words[i] == cache && words[i - 1] % WORD_BYTES == 0 &&
		    memory_view_word(reading->memory, words[i - 1]) == BEFORE_STACKS)
			return words[i - 1] + WORD_BYTES;
	}
	return 0;
}

/* Just before its cache a thread counts the bytes that it has allocated and freed. Before the slow
 * part it notes what each count was when it last collected. */
static bool is_collecting_from_5_3(const struct memory_view *memory, uint64_t cache, uint64_t slow)
{
	struct {
		uint64_t allocated, next_event, freed;
	} counts;
	uint64_t noted[EVENT_WORDS];

	memory_view_read(memory, cache - 4 * WORD_BYTES, &counts, sizeof(counts));
	memory_view_words(memory, slow - sizeof(noted), noted, EVENT_WORDS);
	for (size_t i = 0; slow < cache && i < EVENT_WORDS; i++) {
		if (noted[i] && (noted[i] == counts.allocated || noted[i] == counts.freed))
			return true;
	}
	return false;
}

static bool read_from_5_3(const struct cache_reading *reading, uint64_t cache, uint64_t slow,
			  struct cache_stacks *out)
{
	struct bin_from_5_3 bins[MOST_BINS_FROM_5_3];

	if (slow % WORD_BYTES || slow - cache + MOST_SLOW_DISTANCE > 2 * MOST_SLOW_DISTANCE)
		return false;
	uint64_t start = stacks_from_5_3(reading, cache, slow);
	if (!start)
		return false;

	out->is_collecting = is_collecting_from_5_3(reading->memory, cache, slow);
	out->count = 0;
	memory_view_read_fresh(reading->memory, cache + WORD_BYTES, bins, sizeof(bins));
	for (size_t i = 0; i < G_N_ELEMENTS(bins); i++) {
		uint64_t head = bins[i].head;
		uint64_t end = head + (uint16_t)(bins[i].empty - head);
		uint64_t stashed_end = head - (uint16_t)(head - bins[i].full);

		/* A bin that is turned off points elsewhere. */
		if (end <= start || end - start > MOST_STACK_BYTES || stashed_end < start ||
		    stashed_end > end || (head | end | stashed_end) % WORD_BYTES)
			continue;
		out->bins[out->count++] =
			(struct bin_stack){ { start, end }, stashed_end, head, i };
		start = end;
		if (memory_view_word(reading->memory, end) == AFTER_STACKS)
			break;
	}
	return out->count;
}

/* Before 5.3, a cache has a countdown to its next collection, the small bins, some links, its
 * arena, a number and a byte for each small bin, and the large bins. */
struct bin_before_5_3 {
	int32_t low_water;
	int32_t count; /* -1 for a moment when an empty bin is tried */
	uint64_t requests;
	uint64_t end;
};
#define BIN_WORDS (sizeof(struct bin_before_5_3) / WORD_BYTES)
#define FIRST_STACK_BYTES (200 * WORD_BYTES)
#define MOST_LINK_WORDS 10

/* Returns how many of the bins were sound. */
static size_t add_bins_before_5_3(const struct memory_view *memory, uint64_t address, size_t count,
				  struct cache_stacks *stacks)
{
	struct bin_before_5_3 bins[JEMALLOC_MOST_CLASSES];

	memory_view_read_fresh(memory, address, bins, count * sizeof(*bins));
	for (size_t i = 0; i < count; i++) {
		uint64_t end = bins[i].end, cached_bytes = MAX(bins[i].count, 0) * WORD_BYTES;
		uint64_t start = stacks->count ? stacks->bins[stacks->count - 1].span.end
					       : end - FIRST_STACK_BYTES;

		if (end <= start || end - start > MOST_STACK_BYTES || end % WORD_BYTES ||
		    bins[i].count < -1 || cached_bytes > end - start)
			return i;
		stacks->bins[stacks->count] = (struct bin_stack){
			{ start, end }, start, end - cached_bytes, stacks->count
		};
		stacks->count++;
	}
	return count;
}

/* Spares a read for nearly every word that starts no cache. */
static bool may_be_bins_before_5_3(const uint64_t *words, size_t count)
{
	const uint64_t *end = words + offsetof(struct bin_before_5_3, end) / WORD_BYTES;
	return count >= 2 * BIN_WORDS && *end > MOST_STACK_BYTES && end[BIN_WORDS] > *end &&
	       end[BIN_WORDS] - *end <= FIRST_STACK_BYTES;
}

static bool read_before_5_3(const struct cache_reading *reading, uint64_t bins,
			    struct cache_stacks *out)
{
	const struct memory_view *memory = reading->memory;
	size_t small_count = reading->layout->slab_class_count;
	uint64_t links = bins + small_count * sizeof(struct bin_before_5_3);

	out->count = 0;
	if (add_bins_before_5_3(memory, bins, small_count, out) < small_count)
		return false;
	uint64_t countdown = memory_view_word(memory, bins - WORD_BYTES);
	out->is_collecting = (uint32_t)countdown == countdown >> 32;

	/* A cache that has been turned off has no arena, and its stacks have been freed. */
	for (uint64_t at = links; at < links + MOST_LINK_WORDS * WORD_BYTES; at += WORD_BYTES) {
		if (!is_in_base(reading, memory_view_word(memory, at)))
			continue;
		uint64_t large =
			at + WORD_BYTES + roundup(sizeof(uint32_t) + small_count, WORD_BYTES);
		add_bins_before_5_3(memory, large, reading->layout->class_count - small_count, out);
		return true;
	}
	return false;
}

static void add_marks(struct cache_reading *reading, const struct bin_stack *bin, struct span slots,
		      enum cache_mark_kind kind)
{
	for (uint64_t at = slots.start; at < slots.end && reading->marks->len < MOST_MARKS;
	     at += WORD_BYTES) {
		struct cache_mark mark = { memory_view_word(reading->memory, at), bin->size_class,
					   kind };
		if (mark.address)
			g_array_append_val(reading->marks, mark);
	}
}

/* The slots that say nothing sure if the thread was stopped inside the allocator:
 * - A free moves the head before it stores the pointer, and before 5.3 an allocation moves it
 *   before it loads one. Slots are never cleared.
 * - A flush hands blocks back, for other threads to use, and only then takes them off the stack. It
 *   happens to a full bin, in a collection, or to all bins in turn.
 * - A fill of an empty bin takes blocks from slabs, and only then moves the head. */
static struct span doubtful_slots(const struct cache_reading *reading, const struct bin_stack *bin,
				  bool may_be_flushing)
{
	bool is_empty = bin->head == bin->span.end;

	if (is_empty && bin->size_class < reading->layout->slab_class_count)
		return bin->span;
	struct span slots = { bin->head, MIN(bin->head + WORD_BYTES, bin->span.end) };
	if (may_be_flushing || bin->head == bin->stashed_end)
		slots.end = bin->span.end;
	if (reading->layout->build.is_before_5_3 && bin->head > bin->span.start)
		slots.start -= WORD_BYTES;
	return slots;
}

static void mark_cache(struct cache_reading *reading, const struct cache_stacks *stacks)
{
	bool is_busy = reading->memory->is_still && reading->memory->has_busy_thread;
	bool are_earlier_empty = true;
	struct cache_mark own = { stacks->bins[0].span.end - WORD_BYTES, .kind = MARK_STACKS };

	g_array_append_val(reading->marks, own);
	for (const struct bin_stack *bin = stacks->bins; bin < stacks->bins + stacks->count;
	     bin++) {
		struct span cached = { bin->head, bin->span.end };

		if (is_busy) {
			struct span doubtful = doubtful_slots(
				reading, bin, stacks->is_collecting || are_earlier_empty);
			add_marks(reading, bin, doubtful, MARK_DOUBTFUL);
			cached.start = doubtful.end;
		}
		add_marks(reading, bin, cached, MARK_CACHED);
		add_marks(reading, bin, (struct span){ bin->span.start, bin->stashed_end },
			  is_busy ? MARK_DOUBTFUL : MARK_CACHED);
		are_earlier_empty &= bin->head == bin->span.end;
	}
}

void jemalloc_caches_read(struct cache_reading *reading, uint64_t address, const uint64_t *words,
			  size_t count)
{
	struct cache_stacks stacks;

	for (size_t i = 0; i < count && reading->marks->len < MOST_MARKS; i++) {
		uint64_t at = address + i * WORD_BYTES;
		bool is_cache = reading->layout->build.is_before_5_3
					? may_be_bins_before_5_3(words + i, count - i) &&
						  read_before_5_3(reading, at, &stacks)
					: read_from_5_3(reading, at, words[i], &stacks);

		if (is_cache && g_hash_table_add(reading->seen, GSIZE_TO_POINTER(at)))
			mark_cache(reading, &stacks);
	}
}
