#include "profile/look_series.h"

#include <math.h>

#include "profile/level_track.h"
#include "snapshot/look_change.h"
#include "snapshot/look_rows.h"
#include "snapshot/snapshot_size.h"

/* A track's slot in its table, and the allocator's overhead for it and its key. */
#define ENTRY_BYTES 80
#define MOST_ABSENT_TRACKS 4096 /* in each table */

struct track_table {
	GHashTable *tracks;	   /* a row's key -> struct level_track */
	GHashTable *written;	   /* likewise, for rows with blocks that are not full */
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
	level_track_read(track, row->bytes - row->untouched_bytes, now_ns);
	return level_track_trend(track, false, now_ns);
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
			level_track_read(track, 0, now_ns);
	}
	if (is_full || !are_empty)
		table->absent = (struct level_track){ 0 };
	if (are_empty)
		level_track_read(&table->absent, 0, now_ns);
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
		level_track_read_blocks(track, row->blocks, row->bytes, now_ns);

		struct trend trend = unless_filling(level_track_trend(track, true, now_ns),
						    read_written(table->written, row, now_ns),
						    row->growth->grown_blocks > 0);
		row->growth->trend = unless_unread(trend, unread);
	}
	read_absent(table, rows, now_ns);
}

/* A look at a busy process can miss a pointer, and give many blocks another holder. That is a fall,
 * and would make the part that has the growth pass for noise. */
static void doubt_steady_part(struct growth *part, const struct holding *holding,
			      const struct look *look)
{
	const struct type_stats *type = look_type(look, holding->type);
	const struct growth *whole = &type->growth;
	bool may_have_growth =
		holding->bytes == type->bytes || part->grown_bytes == NOT_MEASURED ||
		(whole->grown_bytes > 0 && part->grown_bytes > whole->grown_bytes / 4);

	if (whole->trend.verdict == VERDICT_GROWING && part->trend.verdict == VERDICT_STEADY &&
	    may_have_growth)
		part->trend = UNKNOWN_TREND;
}

static void doubt_steady_holders(struct look *look)
{
	FOR_EACH(struct holding, holding, look->holdings)
		doubt_steady_part(&holding->growth, holding, look);
	FOR_EACH(const struct holding, holding, look->holdings) {
		if (holding->holder != NO_HOLDER &&
		    holding->growth.trend.verdict == VERDICT_UNKNOWN)
			doubt_steady_part(&look_holder(look, holding->holder)->growth, holding,
					  look);
	}
}

/* Of the many sizes in a level holder, some rise for a while by chance. */
static void doubt_chance_rises(struct look *look)
{
	FOR_EACH(struct holding, holding, look->holdings) {
		struct type_stats *type = look_type(look, holding->type);
		struct growth *part = &holding->growth;
		if (holding->holder == NO_HOLDER || type->kind != TYPE_SIZE ||
		    part->trend.verdict != VERDICT_GROWING)
			continue;

		const struct growth *whole = &look_holder(look, holding->holder)->growth;
		if (whole->trend.verdict == VERDICT_GROWING ||
		    (whole->trend.verdict == VERDICT_UNKNOWN &&
		     whole->grown_bytes > part->grown_bytes / 2))
			continue;
		part->trend = UNKNOWN_TREND;
		if (type->growth.trend.verdict == VERDICT_GROWING &&
		    part->grown_bytes > type->growth.grown_bytes / 2)
			type->growth.trend = UNKNOWN_TREND;
	}
}

static void set_trends(struct look_series *series, struct look *look)
{
	uint64_t now_ns = series->now_ns;

	level_track_read(&series->rss, look->rss_bytes, now_ns);
	level_track_read(&series->bytes, look->bytes, now_ns);
	/* Pages that come back from swap would pass for written ones. */
	if (look->resident.swapped_bytes > 0)
		series->in_use = (struct level_track){ 0 };
	level_track_read(&series->in_use, look->resident.heap_in_use_bytes, now_ns);
	level_track_read(&series->unread, look->unread_bytes, now_ns);

	struct trend unread = level_track_trend(&series->unread, false, now_ns);
	look->rss_trend = level_track_trend(&series->rss, false, now_ns);
	look->growth.trend =
		unless_unread(unless_filling(level_track_trend(&series->bytes, true, now_ns),
					     level_track_trend(&series->in_use, false, now_ns),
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
	doubt_chance_rises(look);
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
