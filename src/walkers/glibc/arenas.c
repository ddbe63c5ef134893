#include "walkers/glibc/arenas.h"

#include "walkers/glibc/chunk.h"
#include "walkers/glibc/settings.h"

#define BINS 127
#define MOST_BAD_BINS (BINS / 4)
#define MOST_LIBRARIES 64 /* glibc has 16 namespaces */
#define MOST_THREADS (1U << 22)
#define FLAG_NOT_CONTIGUOUS 2U

/* How far the bins are into an arena. 2.43 took out the fastbins, which came before them. */
#define BINS_AFTER_FASTBINS 112U
#define BINS_WITHOUT_FASTBINS 24U

struct arena_head {
	uint32_t lock;
	uint32_t flags;
	uint32_t has_fast_chunks; /* only where there are fastbins */
};

/* The same in every version. */
struct arena_tail {
	uint64_t top;
	uint64_t last_remainder;
	uint64_t bins[BINS][2];
	uint32_t bin_map[4];
	uint64_t next;
	uint64_t next_free;
	uint64_t threads;
	uint64_t system_bytes;
	uint64_t most_system_bytes;
};

#define BINS_IN_TAIL offsetof(struct arena_tail, bins)

/* An empty bin is two links to a chunk that would start just before them. */
static bool is_empty_bin(const uint64_t *links, uint64_t address)
{
	return links[0] == address - CHUNK_HEADER && links[1] == links[0];
}

static bool read_tail(const struct memory_view *memory, uint64_t bins, struct arena_tail *tail)
{
	unsigned bad_bins = 0;

	if (!memory_view_read(memory, bins - BINS_IN_TAIL, tail, sizeof(*tail)))
		return false;
	for (size_t i = 0; i < BINS; i++)
		bad_bins += !chunk_may_be_link(tail->bins[i][0]) ||
			    !chunk_may_be_link(tail->bins[i][1]);

	/* The last bin is never used. A `next` among the bins would be a bin itself. */
	return bad_bins <= MOST_BAD_BINS &&
	       is_empty_bin(tail->bins[BINS - 1], bins + (BINS - 1) * sizeof(tail->bins[0])) &&
	       tail->next - bins >= sizeof(*tail) && tail->threads < MOST_THREADS &&
	       tail->system_bytes < ADDRESS_LIMIT && tail->most_system_bytes < ADDRESS_LIMIT;
}

static struct glibc_arena *new_arena(uint64_t address, uint64_t bins)
{
	return NEW(struct glibc_arena, { address, bins - BINS_IN_TAIL + sizeof(struct arena_tail) },
		   bins, .threads = THREADS_UNKNOWN,
		   .has_fastbins = bins - address == BINS_AFTER_FASTBINS);
}

struct glibc_arena *glibc_arena_read(const struct memory_view *memory, uint64_t address)
{
	uint64_t bins = address + BINS_AFTER_FASTBINS;
	struct arena_head head;
	struct arena_tail tail;

	if (address >= ADDRESS_LIMIT)
		return NULL;
	if (!read_tail(memory, bins, &tail)) {
		bins = address + BINS_WITHOUT_FASTBINS;
		if (!read_tail(memory, bins, &tail))
			return NULL;
	}
	memory_view_read(memory, address, &head, sizeof(head));

	struct glibc_arena *arena = new_arena(address, bins);
	arena->top = tail.top;
	arena->next = tail.next;
	arena->system_bytes = tail.system_bytes;
	arena->threads = (int64_t)tail.threads;
	arena->is_contiguous = !(head.flags & FLAG_NOT_CONTIGUOUS);
	arena->is_locked = head.lock;
	arena->may_be_consolidating = arena->has_fastbins && head.lock && !head.has_fast_chunks;
	return arena;
}

struct glibc_arena *glibc_arena_assume(uint64_t address, const struct glibc_arena *like)
{
	return new_arena(address,
			 address + (like ? like->bins - like->span.start : BINS_AFTER_FASTBINS));
}

/* The ring of arenas comes round to a main arena's start, which gives its layout. */
static uint64_t start_of_main(const struct glibc_survey *survey, uint64_t bins, uint64_t next)
{
	uint64_t start = 0;

	if (next == bins - BINS_AFTER_FASTBINS || next == bins - BINS_WITHOUT_FASTBINS)
		return next;
	FOR_EACH_POINTER(const struct glibc_arena, other, survey->arenas) {
		uint64_t like_other = bins - (other->bins - other->span.start);

		if (other->span.start == next || other->next == like_other)
			return like_other;
		start = other->is_main ? start : like_other;
	}
	if (start || memory_view_has(survey->memory, next) || !spans_find(survey->anonymous, next))
		return start;

	/* The other arenas are swapped out, or cut off a core. Without fastbins, other variables
	 * come before. */
	uint64_t fastbins[GLIBC_FASTBINS];
	memory_view_words(survey->memory, bins - BINS_IN_TAIL - sizeof(fastbins), fastbins,
			  GLIBC_FASTBINS);
	for (size_t i = 0; i < GLIBC_FASTBINS; i++) {
		if (fastbins[i] &&
		    (fastbins[i] % CHUNK_ALIGNMENT || !spans_find(survey->anonymous, fastbins[i])))
			return bins - BINS_WITHOUT_FASTBINS;
	}
	return bins - BINS_AFTER_FASTBINS;
}

static void try_last_bin(struct glibc_survey *survey, uint64_t last_bin)
{
	struct arena_tail tail;
	uint64_t bins = last_bin - (BINS - 1) * sizeof(tail.bins[0]);

	if (!read_tail(survey->memory, bins, &tail))
		return;
	struct glibc_arena *arena =
		glibc_arena_read(survey->memory, start_of_main(survey, bins, tail.next));
	if (!arena)
		return;
	arena->is_main = true;
	arena->settings = glibc_settings_find(survey, arena);
	g_ptr_array_add(survey->arenas, arena);
}

static void search_run(struct glibc_survey *survey, struct span run, guint most_arenas)
{
	const size_t word = sizeof(uint64_t), most_words = MEMORY_BUFFER_BYTES / 4 / word;

	for (uint64_t start = run.start; start < run.end; start += most_words * word) {
		size_t count = MIN((run.end - start) / word, most_words);
		const uint64_t *words =
			memory_view_ahead(survey->memory, start, (count + 3) * word);

		for (size_t i = 0; i < count; i++) {
			uint64_t address = start + i * word;
			if (is_empty_bin(&words[i], address) &&
			    !is_empty_bin(&words[i + 2], address + 2 * word) &&
			    survey->arenas->len < most_arenas)
				try_last_bin(survey, address);
		}
	}
}

/* A main arena has an initial value, so it is in the data that comes from a file. */
void glibc_arenas_find_main(struct glibc_survey *survey)
{
	guint most_arenas = survey->arenas->len + MOST_LIBRARIES;

	FOR_EACH(const struct map_entry, region, survey->memory->regions) {
		if (!region->is_file || !region->is_writable || region->is_shared ||
		    region->end > ADDRESS_LIMIT)
			continue;
		for (struct span run = { .end = region->start };
		     (run = glibc_next_run(survey->memory, run.end, region->end)).end;)
			search_run(survey, run, most_arenas);
	}
}

struct span glibc_arena_top(const struct memory_view *memory, const struct glibc_arena *arena)
{
	uint64_t top = 0;

	for (int tries = memory->is_still ? 1 : 4; tries && arena->threads >= 0; tries--) {
		top = glibc_fresh_word(memory, arena->bins - BINS_IN_TAIL);
		if (top >= ADDRESS_LIMIT || top % CHUNK_ALIGNMENT)
			return (struct span){ 0 };

		uint64_t size = chunk_bytes(glibc_fresh_word(memory, top + sizeof(top)));
		if (size && size < ADDRESS_LIMIT && (top + size) % page_bytes() == 0)
			return (struct span){ top, top + size };
	}
	return (struct span){ top, top };
}

uint64_t glibc_arena_fastbins(const struct glibc_arena *arena)
{
	return arena->bins - BINS_IN_TAIL - GLIBC_FASTBINS * sizeof(uint64_t);
}
