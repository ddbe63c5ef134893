/* walkers/glibc/survey.h: where glibc keeps its chunks, as found before any is listed. A process
 * may have several C libraries, and one survey has them all. */
#pragma once
#include "base/collections.h"
#include "base/page.h"
#include "walkers/walker.h"

/* From struct malloc_par, which is beside a main arena. */
struct glibc_settings {
	uint64_t mapped_count_address; /* 0 if the settings were not found */
	uint64_t mapped_bytes_address;
	uint64_t first_break; /* the first address that the main arena was given, or 0 */
	uint64_t trim_unit_bytes;
	bool has_no_tcache;
};

struct glibc_arena {
	struct span span; /* of struct malloc_state; it starts at 0 if its place is unknown */
	uint64_t bins;	  /* their address */
	uint64_t top;
	uint64_t next;
	uint64_t system_bytes;
	int64_t threads; /* THREADS_UNKNOWN if the record cannot be read */
	uint32_t number;
	bool is_main;
	bool is_contiguous;
	bool has_fastbins;
	bool is_locked;
	bool may_be_consolidating;	/* then only a thread has a fastbin's list */
	struct glibc_settings settings; /* of a main arena */
};

/* Memory that is cut into chunks. They end with the arena's top chunk or a fence, which may come
 * before the end of the span. */
struct glibc_heap {
	struct span span;
	uint64_t first_chunk;
	const struct glibc_arena *arena;
	uint64_t size_address; /* of the size in its header, or 0 if it has none that can be read */
	bool is_break; /* so after a fence may come the program's own sbrk, and then more chunks */
};

/* A chunk that has a mapping to itself. */
struct glibc_mapping {
	struct span span;
	struct span block;
};

struct glibc_survey {
	struct memory_view *memory;
	GArray *anonymous; /* struct span: private anonymous regions, joined */
	GArray *taken; /* struct span, joined: others' areas, and the heaps and mappings so far */
	GPtrArray *arenas; /* struct glibc_arena, the main ones first */
	GArray *heaps;	   /* struct glibc_heap, in address order */
	GArray *mappings;  /* struct glibc_mapping, likewise */
};

struct glibc_survey *glibc_survey_new(struct memory_view *memory, const GArray *claimed);
void glibc_survey_free(struct glibc_survey *survey);
DEFINE_AUTO(struct glibc_survey, glibc_survey_free)

/* Sorts the heaps and mappings, and counts them as taken. */
void glibc_survey_take(struct glibc_survey *survey);

/* Where the anonymous memory that nothing has taken ends, from an address on. */
uint64_t glibc_survey_room_end(const struct glibc_survey *survey, uint64_t address);

/* struct span, in address order: what the runs have of such memory. */
GArray *glibc_survey_untaken_runs(const struct glibc_survey *survey);

/* The next part of a range that is in a run, or an empty span. */
struct span glibc_next_run(const struct memory_view *memory, uint64_t start, uint64_t end);

/* The word as it is now, or 0 if it is in no run. */
static inline uint64_t glibc_fresh_word(const struct memory_view *memory, uint64_t address)
{
	uint64_t word;

	memory_view_read_fresh(memory, address, &word, sizeof(word));
	return word;
}

static inline uint64_t glibc_round_up(uint64_t value, uint64_t power_of_two)
{
	return (value + power_of_two - 1) & -power_of_two;
}
