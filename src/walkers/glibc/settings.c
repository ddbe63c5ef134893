#include "walkers/glibc/settings.h"

#include "walkers/glibc/chunk.h"

#define NEAR_BYTES (16UL << 10)
#define SMALL_BINS 64U
#define MOST_CACHED_BYTES (8U << 20)

struct mapped_counts {
	int32_t count;
	int32_t limit;
	int32_t peak;
	uint32_t is_threshold_fixed;
};

/* The end of struct malloc_par. */
struct settings_tail {
	union {
		struct {
			uint64_t mapping_threshold;
			uint64_t arena_test;
			uint64_t most_arenas;
			struct mapped_counts counts;
		} older;
		struct {
			uint64_t transparent_page_bytes;
			uint64_t huge_page_bytes;
			uint32_t huge_page_flags;
			struct mapped_counts counts;
		} newer; /* from 2.35 */
	};
	uint64_t mapped_bytes;
	uint64_t peak_mapped_bytes;
	uint64_t first_break;
	uint64_t tcache_bins;
	uint64_t tcache_most_bytes;
	uint64_t tcache_count;
};

/* Older versions have a count of arenas in this place, which is never 0. */
static bool is_newer(const struct settings_tail *tail)
{
	return tail->newer.huge_page_bytes % page_bytes() == 0;
}

static bool has_shape(const struct glibc_survey *survey, const struct glibc_arena *arena,
		      const struct settings_tail *tail)
{
	const struct mapped_counts *counts =
		is_newer(tail) ? &tail->newer.counts : &tail->older.counts;
	uint64_t bins_needed = MIN(tail->tcache_most_bytes / CHUNK_ALIGNMENT, SMALL_BINS);

	return tail->tcache_bins - 1 < SMALL_BINS && tail->tcache_bins + 2 - bins_needed <= 4 &&
	       tail->tcache_most_bytes <= MOST_CACHED_BYTES && tail->tcache_count <= UINT16_MAX &&
	       counts->count >= 0 && counts->peak >= 0 && counts->is_threshold_fixed <= 1 &&
	       (tail->mapped_bytes | tail->peak_mapped_bytes) % CHUNK_ALIGNMENT == 0 &&
	       (arena->system_bytes ? spans_find(survey->anonymous, tail->first_break) != NULL
				    : !tail->first_break && tail->tcache_bins == SMALL_BINS &&
					      counts->limit > 0);
}

struct glibc_settings glibc_settings_find(const struct glibc_survey *survey,
					  const struct glibc_arena *arena)
{
	uint64_t start = arena->bins - MIN(arena->bins, NEAR_BYTES);
	g_autofree uint64_t *words = g_malloc(2 * NEAR_BYTES);
	struct settings_tail tail;

	memory_view_read_fresh(survey->memory, start, words, 2 * NEAR_BYTES);
	for (size_t i = 0; i <= (2 * NEAR_BYTES - sizeof(tail)) / sizeof(*words); i++) {
		if (!words[i + offsetof(struct settings_tail, tcache_bins) / sizeof(*words)])
			continue;
		memcpy(&tail, &words[i], sizeof(tail));
		if (!has_shape(survey, arena, &tail))
			continue;

		uint64_t address = start + i * sizeof(*words);
		uint64_t unit = is_newer(&tail) ? tail.newer.transparent_page_bytes : 0;
		return (struct glibc_settings){
			address + (is_newer(&tail) ? offsetof(struct settings_tail, newer.counts)
						   : offsetof(struct settings_tail, older.counts)),
			address + offsetof(struct settings_tail, mapped_bytes),
			tail.first_break,
			unit && unit % page_bytes() == 0 ? unit : page_bytes(),
			.has_no_tcache = !tail.tcache_count,
		};
	}
	return (struct glibc_settings){ .trim_unit_bytes = page_bytes() };
}
