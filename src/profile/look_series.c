#include "profile/look_series.h"

#include <math.h>

#include "profile/verdict.h"
#include "snapshot/look_change.h"
#include "snapshot/look_rows.h"
#include "snapshot/snapshot_size.h"

/* A level that is known only at looks rises in steps, and fewer than these pass for a single one.
 */
#define MIN_LOOKS_IN_WINDOW 4
/* No smaller rise counts as growing, so a row that may be folded away within it is taken as 0. */
#define NEGLIGIBLE_BYTES (16 << 10)
/* Looks in the window at which a level rose, with no fall. The first is too many for `steady`. */
#define RISES_FOR_DOUBT 3
#define RISES_FOR_GROWING 4
/* A track's slot in its table, and the allocator's overhead for it and its key. */
#define ENTRY_BYTES 80
#define MOST_ABSENT_TRACKS 4096 /* in each table */

/* The history of one level. Times count from the series' first look. */
struct level_track {
	struct series
		steps; /* changes at each look: for the verdict, which has to see a jump as one */
	struct series ramp;	     /* changes evenly between looks: for the rate */
	struct size_steps doublings; /* rises to a new high, with no more blocks */
	int64_t highest_bytes;
	int64_t blocks;
	uint64_t known_ns; /* nothing is known before this */
	uint64_t read_ns;
	uint64_t rose_ns[RISES_FOR_GROWING]; /* the latest first */
	uint64_t fell_ns;
	uint64_t present_ns;	 /* when it was last above 0 */
	uint32_t read_intervals; /* a bit for each that has a look, as they were at read_ns */
};

struct track_table {
	GHashTable *tracks; /* a row's key -> struct level_track */
	GHashTable
		*written; /* likewise, of the written bytes of rows with blocks that are not full */
	struct level_track absent; /* of every row that has no track */
};

struct look_series {
	struct look *first;
	uint32_t looks; /* since that one */
	uint64_t start_ns;
	uint64_t now_ns;
	struct level_track rss, bytes, in_use, unread;
	enum look_depth depth; /* of the looks in the tables */
	struct track_table tables[LOOK_TABLES];
};

static GHashTable *tracks_new(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

struct look_series *look_series_new(void)
{
	struct look_series *series = g_new0(struct look_series, 1);

	for (enum look_table table = 0; table < LOOK_TABLES; table++) {
		series->tables[table].tracks = tracks_new();
		series->tables[table].written = tracks_new();
	}
	return series;
}

void look_series_free(struct look_series *series)
{
	if (!series)
		return;
	for (enum look_table table = 0; table < LOOK_TABLES; table++) {
		g_hash_table_unref(series->tables[table].tracks);
		g_hash_table_unref(series->tables[table].written);
	}
	look_unref(series->first);
	g_free(series);
}

static uint64_t tracks_bytes(GHashTable *table)
{
	GHashTableIter tracks;
	uint64_t bytes = 0;

	g_hash_table_iter_init(&tracks, table);
	for (void *key; g_hash_table_iter_next(&tracks, &key, NULL);)
		bytes += ENTRY_BYTES + sizeof(struct level_track) + strlen(key);
	return bytes;
}

uint64_t look_series_bytes(const struct look_series *series)
{
	uint64_t bytes = sizeof(*series) + (series->first ? look_bytes(series->first) : 0);

	for (enum look_table table = 0; table < LOOK_TABLES; table++)
		bytes += tracks_bytes(series->tables[table].tracks) +
			 tracks_bytes(series->tables[table].written);
	return bytes;
}

static uint32_t intervals_read(const struct level_track *track, uint64_t now_ns)
{
	unsigned doublings = MIN(series_shift(now_ns) - series_shift(track->read_ns), 31);
	uint32_t intervals = 0;

	for (uint32_t rest = track->read_intervals; rest; rest &= rest - 1)
		intervals |= 1U << ((unsigned)__builtin_ctz(rest) >> doublings);
	return intervals;
}

/* Gives each interval on the way the level of its middle. */
static void ramp_to(struct series *ramp, int64_t level, uint64_t from_ns, uint64_t to_ns)
{
	unsigned shift = series_shift(to_ns);
	int64_t start = ramp->level;

	for (uint64_t at_ns = from_ns, next_ns; at_ns < to_ns && level != start; at_ns = next_ns) {
		next_ns = MIN(to_ns, ((at_ns >> shift) + 1) << shift);
		double share = ((double)(at_ns - from_ns) + (double)(next_ns - at_ns) / 2) /
			       (double)(to_ns - from_ns);
		series_change(ramp, start + llround(share * (double)(level - start)) - ramp->level,
			      at_ns);
	}
	series_change(ramp, level - ramp->level, to_ns);
}

static void note_direction(struct level_track *track, int64_t level, uint64_t now_ns)
{
	if (level < track->steps.level)
		track->fell_ns = now_ns;
	if (level <= track->steps.level)
		return;
	memmove(track->rose_ns + 1, track->rose_ns, sizeof(track->rose_ns) - sizeof(now_ns));
	track->rose_ns[0] = now_ns;
}

static void track_read(struct level_track *track, int64_t level, uint64_t now_ns)
{
	if (level == NOT_MEASURED)
		return;
	if (!track->read_intervals)
		track->known_ns = track->read_ns = now_ns;
	else
		note_direction(track, level, now_ns);
	series_change(&track->steps, level - track->steps.level, now_ns);
	ramp_to(&track->ramp, level, track->read_ns, now_ns);
	track->read_intervals =
		intervals_read(track, now_ns) | 1U << (now_ns >> series_shift(now_ns));
	track->read_ns = now_ns;
	if (level)
		track->present_ns = now_ns;
}

/* The level as that of a stack whose one block is as large as the level has ever been. */
static struct account as_vector(const struct level_track *track)
{
	return (struct account){ .held = track->steps,
				 .allocs = track->doublings.count,
				 .max_size_bytes = track->highest_bytes,
				 .steps = track->doublings };
}

static void track_read_row(struct level_track *track, const struct look_row *row, uint64_t now_ns)
{
	if (track->steps.level && row->blocks <= track->blocks) {
		struct account vector = as_vector(track);
		account_count_alloc(&vector, row->bytes, (struct weight){ 0 }, now_ns, false);
		track->doublings = vector.steps;
	}
	track->highest_bytes = MAX(track->highest_bytes, row->bytes);
	track->blocks = row->blocks;
	track_read(track, row->bytes, now_ns);
}

/* Enough looks, and some in each half, so that no long stretch is a guess. */
static bool is_well_read(const struct level_track *track, const struct trend_window *window)
{
	uint64_t intervals = intervals_read(track, window->now_ns);
	uint64_t within = (intervals & ((1ULL << window->end) - 1)) >> window->first;
	unsigned half = (window->end - window->first) / 2;

	return track->read_ns == window->now_ns &&
	       __builtin_popcountll(within) >= MIN_LOOKS_IN_WINDOW && within >> half &&
	       within & ((1ULL << half) - 1);
}

static struct judgement judge_as_stack(struct account account, const struct trend_window *window)
{
	return verdict_of_account(&account, window,
				  &(struct coverage){ .max_size_bytes = UINT64_MAX });
}

/* Whether it rose at so many looks in the window, also in its latter half, and never fell. */
static bool rose_throughout(const struct level_track *track, const struct trend_window *window,
			    unsigned looks)
{
	uint64_t start_ns = window_start_ns(window);

	return track->fell_ns < start_ns && track->rose_ns[looks - 1] >= start_ns &&
	       track->rose_ns[0] >= start_ns + (window->now_ns - start_ns) / 2;
}

/* For what the rule for pages calls steady. Blocks are counted to the byte, so less will do. */
static enum verdict verdict_of_small_rise(const struct level_track *track,
					  const struct trend_window *window, double per_hour)
{
	bool is_rising = judge_as_stack((struct account){ .held = track->steps }, window).verdict ==
			 VERDICT_GROWING;

	if (is_rising && rose_throughout(track, window, RISES_FOR_GROWING) &&
	    per_hour * window_hours(window) > NEGLIGIBLE_BYTES)
		return VERDICT_GROWING;
	return is_rising || rose_throughout(track, window, RISES_FOR_DOUBT) ? VERDICT_UNKNOWN
									    : VERDICT_STEADY;
}

static struct trend track_trend(const struct level_track *track, bool is_of_blocks, uint64_t now_ns)
{
	struct trend_window window = window_after(window_choose(now_ns, now_ns), track->known_ns);

	if (window.first >= window.end || !is_well_read(track, &window))
		return UNKNOWN_TREND;

	struct judgement judgement = verdict_of_memory(&track->steps, &window);
	judgement.per_hour = (float)series_per_hour(&track->ramp, &window);
	if (judgement.verdict != VERDICT_STEADY || !is_of_blocks)
		return trend_of(judgement);

	struct judgement of_vector = judge_as_stack(as_vector(track), &window);
	judgement.verdict = verdict_of_small_rise(track, &window, judgement.per_hour);
	return trend_of(track->doublings.count && of_vector.in_steps ? of_vector : judgement);
}

/* Blocks that are swapped out, or come back, only seem to go or come. */
static struct trend unless_unread(struct trend trend, struct trend unread)
{
	if (trend.verdict == VERDICT_UNKNOWN || unread.verdict == VERDICT_UNKNOWN)
		return trend;

	double rate = (double)trend.bytes_per_hour, opposed = -(double)unread.bytes_per_hour;
	return rate * opposed > 0 && fabs(rate) < 2 * fabs(opposed) ? UNKNOWN_TREND : trend;
}

/* A buffer with room to spare grows by its pages, and its size only jumps now and then. */
static struct trend unless_filling(struct trend of_sizes, struct trend of_pages,
				   bool has_more_blocks)
{
	bool is_filling = of_pages.verdict == VERDICT_GROWING &&
			  of_sizes.verdict != VERDICT_SHRINKING &&
			  (of_sizes.verdict != VERDICT_GROWING || !has_more_blocks);
	return is_filling ? of_pages : of_sizes;
}

static struct trend read_written(GHashTable *tracks, const struct look_row *row, uint64_t now_ns)
{
	struct level_track *track = g_hash_table_lookup(tracks, row->key);

	if (!track && row->untouched_bytes <= NEGLIGIBLE_BYTES)
		return UNKNOWN_TREND;
	if (!track) {
		track = g_new0(struct level_track, 1);
		g_hash_table_insert(tracks, g_strdup(row->key), track);
	}
	track_read(track, row->bytes - row->untouched_bytes, now_ns);
	return track_trend(track, false, now_ns);
}

/* Reads the tracks of rows that the look lacks, and drops those that `absent` can stand for. */
static void read_absent(struct track_table *table, const struct look_rows *rows, uint64_t now_ns)
{
	bool are_empty = rows->hidden_bytes <= NEGLIGIBLE_BYTES;
	bool is_full = g_hash_table_size(table->tracks) > rows->rows->len + MOST_ABSENT_TRACKS;
	GHashTableIter tracks;
	void *key, *value;

	g_hash_table_iter_init(&tracks, table->tracks);
	while (g_hash_table_iter_next(&tracks, &key, &value)) {
		struct level_track *track = value;
		if (look_rows_find(rows, key))
			continue;
		g_hash_table_remove(table->written, key);
		/* No verdict looks back past the first quarter of the run. */
		if (is_full || track->present_ns < now_ns / 8)
			g_hash_table_iter_remove(&tracks);
		else if (are_empty)
			track_read(track, 0, now_ns);
	}
	if (is_full || !are_empty)
		table->absent = (struct level_track){ 0 };
	if (are_empty)
		track_read(&table->absent, 0, now_ns);
}

static void read_rows(struct track_table *table, const struct look_rows *rows, struct trend unread,
		      uint64_t now_ns)
{
	FOR_EACH(const struct look_row, row, rows->rows) {
		if (row->is_folded)
			continue;
		struct level_track *track = g_hash_table_lookup(table->tracks, row->key);
		if (!track) {
			track = g_memdup2(&table->absent, sizeof(*track));
			g_hash_table_insert(table->tracks, g_strdup(row->key), track);
		}
		track_read_row(track, row, now_ns);

		struct trend trend = unless_filling(track_trend(track, true, now_ns),
						    read_written(table->written, row, now_ns),
						    row->growth->grown_blocks > 0);
		row->growth->trend = unless_unread(trend, unread);
	}
	read_absent(table, rows, now_ns);
}

/* A look at a busy process can miss a pointer, and give many blocks another holder. That is a fall,
 * and would make the part that has the growth pass for noise. */
static void doubt_steady_part(struct growth *part, const struct growth *whole)
{
	if (whole->trend.verdict == VERDICT_GROWING && part->trend.verdict == VERDICT_STEADY &&
	    whole->grown_bytes > 0 && part->grown_bytes > whole->grown_bytes / 4)
		part->trend = UNKNOWN_TREND;
}

static void doubt_steady_holders(struct look *look)
{
	FOR_EACH(struct holding, holding, look->holdings)
		doubt_steady_part(&holding->growth, &look_type(look, holding->type)->growth);
	FOR_EACH(const struct holding, holding, look->holdings) {
		if (holding->holder != NO_HOLDER &&
		    holding->growth.trend.verdict == VERDICT_UNKNOWN)
			doubt_steady_part(&look_holder(look, holding->holder)->growth,
					  &look_type(look, holding->type)->growth);
	}
}

static void set_trends(struct look_series *series, struct look *look)
{
	uint64_t now_ns = series->now_ns;

	track_read(&series->rss, look->rss_bytes, now_ns);
	track_read(&series->bytes, look->bytes, now_ns);
	/* Pages that come back from swap would pass for written ones. */
	if (look->resident.swapped_bytes > 0)
		series->in_use = (struct level_track){ 0 };
	track_read(&series->in_use, look->resident.heap_in_use_bytes, now_ns);
	track_read(&series->unread, look->unread_bytes, now_ns);

	struct trend unread = track_trend(&series->unread, false, now_ns);
	look->rss_trend = track_trend(&series->rss, false, now_ns);
	look->growth.trend =
		unless_unread(unless_filling(track_trend(&series->bytes, true, now_ns),
					     track_trend(&series->in_use, false, now_ns),
					     look->growth.grown_blocks > 0),
			      unread);
	if (!look_has_rows(look))
		return;

	for (enum look_table table = 0; table < LOOK_TABLES; table++) {
		AUTO(look_rows_free) struct look_rows *rows = look_rows_new(look, table);
		/* At another depth the same blocks have other types. */
		if (look->depth != series->depth) {
			g_hash_table_remove_all(series->tables[table].tracks);
			g_hash_table_remove_all(series->tables[table].written);
			series->tables[table].absent = (struct level_track){ 0 };
		}
		read_rows(&series->tables[table], rows, unread, now_ns);
	}
	doubt_steady_holders(look);
	series->depth = look->depth;
}

void look_series_add(struct look_series *series, struct look *look)
{
	if (!series->first)
		series->start_ns = look->time_ns;
	series->now_ns = MAX(series->now_ns, look->time_ns - MIN(look->time_ns, series->start_ns));

	/* Until there are rows, there is nothing to measure their growth from. */
	if (!series->first || (look_has_rows(look) && !look_has_rows(series->first))) {
		look_unref(series->first);
		series->first = look_ref(look);
		series->looks = 0;
	} else if (!look_set_growth(look, series->first, true) && look_has_rows(look)) {
		WARN(look->warnings, WARNING_NO_LOOK_IN_BASE, .numbers = { BASE_OF_OTHER_DEPTH });
	}
	look->looks = ++series->looks;
	look->first_look_ns = series->first->time_ns;
	set_trends(series, look);
}
