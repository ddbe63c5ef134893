#include "profile/kind_looks.h"

/* With fewer in the last three quarters of the run, earlier looks count too. */
#define ENOUGH_LOOKS 8
#define SPAN_OVER_LOOK 5
#define CLAIMING_SAMPLES 3
#define ROUNDING_BYTES 32 /* the most that an allocator adds to a small block */

static struct level_parts *parts_of(const struct kind_looks *looks, const struct kind_count *count,
				    bool is_sampled)
{
	struct level_parts *parts = g_new0(struct level_parts, count->levels->len + 1);

	FOR_EACH(const struct kind_share, share, count->shares) {
		const struct suspect *suspect = g_hash_table_lookup(looks->suspects, &share->stack);
		guint index = kind_count_find_level(count, share->kind);
		if (!suspect)
			continue;
		if (suspect_rises(suspect)) {
			parts[index].rising_bytes += share->bytes;
			parts[index].rising_variance += share->variance;
			parts[index].rising_blocks += share->blocks;
		} else if (suspect_gives_way(suspect)) {
			parts[index].going_bytes += share->bytes;
			parts[index].going_variance += share->variance;
		} else if (!is_sampled) {
			parts[index].other_bytes += share->bytes;
			parts[index].other_blocks += share->blocks;
		}
	}
	return parts;
}

static struct curve net_of_kind(const struct kind_looks *looks, uint64_t kind)
{
	struct curve net = looks->times;

	for (unsigned look = 0; look < net.count; look++) {
		guint index;
		if (kind_count_has_level(looks->counts[look], kind, &index))
			net.levels[look] = kind_count_level(looks->counts[look], index)->bytes -
					   looks->parts[look][index].other_bytes;
	}
	return net;
}

static void find_unclaimed(struct kind_looks *looks)
{
	unsigned last = looks->times.count - 1;
	const struct kind_count *count = looks->counts[last];

	looks->unclaimed_bytes = g_new0(double, 1 << KIND_CLASS_BITS);
	for (guint i = 0; i < count->levels->len; i++) {
		uint64_t kind = kind_count_level(count, i)->kind;
		if (looks->parts[last][i].rising_blocks >= CLAIMING_SAMPLES)
			continue;

		struct curve net = net_of_kind(looks, kind);
		double rise = net.levels[last] - net.levels[0];
		double *least = &looks->unclaimed_bytes[kind_class(kind)];
		struct level_nature nature = { .floor = MIN_RISE_BYTES };
		if (rise >= MIN_RISE_BYTES && curve_setback(&net) < rise / 2 &&
		    curve_judge(&net, nature).verdict != VERDICT_STEADY)
			*least = *least > 0 ? MIN(*least, rise) : rise;
	}
}

static int by_stack_and_kind(const void *left, const void *right)
{
	const struct rising_share *a = left, *b = right;
	return COMPARE(a->suspect->stack, b->suspect->stack) ?: COMPARE(a->kind, b->kind);
}

static void find_rising_shares(struct kind_looks *looks)
{
	g_autoptr(GArray) parts = ARRAY_OF(struct rising_share);
	struct rising_share *sum = NULL;

	for (unsigned look = 0; look < looks->times.count; look++) {
		bool is_latest = look == looks->times.count - 1;
		struct curve one_byte = looks->times;
		one_byte.levels[look] = 1;
		double weight = curve_slope(&one_byte, 0).per_hour;

		FOR_EACH(const struct kind_share, share, looks->counts[look]->shares) {
			struct rising_share part = {
				g_hash_table_lookup(looks->suspects, &share->stack), share->kind,
				weight * share->bytes, is_latest ? share->variance : 0, is_latest
			};
			if (part.suspect && suspect_rises(part.suspect))
				g_array_append_val(parts, part);
		}
	}
	g_array_sort(parts, by_stack_and_kind);
	FOR_EACH(const struct rising_share, part, parts) {
		if (sum && !by_stack_and_kind(sum, part)) {
			rising_share_add(sum, part);
			continue;
		}
		g_array_append_vals(looks->rising_shares, part, 1);
		sum = &g_array_index(looks->rising_shares, struct rising_share,
				     looks->rising_shares->len - 1);
	}
}

static uint64_t time_of(const GPtrArray *counts, guint index)
{
	return ((const struct kind_count *)counts->pdata[index])->time_ns;
}

/* What changes while a look reads is miscounted, so the looks must be brief beside their span. */
static bool span_window(const struct kind_looks *looks, const struct trend_window *window)
{
	const struct kind_count *first = looks->counts[0],
				*last = looks->counts[looks->times.count - 1];

	return last->time_ns >= window_start_ns(window) &&
	       last->time_ns - first->time_ns >=
		       SPAN_OVER_LOOK * MAX(first->took_ns, last->took_ns);
}

static void choose_looks(struct kind_looks *looks, const GPtrArray *counts,
			 const struct trend_window *window)
{
	struct curve *times = &looks->times;
	guint first = 0;

	while (first + ENOUGH_LOOKS < counts->len &&
	       time_of(counts, first + 1) <= window_before_ns(window))
		first++;
	for (guint i = first; i < counts->len; i++) {
		double hours = window_running_hours(window, time_of(counts, i));
		if (times->count && hours <= times->hours[times->count - 1])
			continue;
		if (time_of(counts, i) <= window_start_ns(window))
			times->first = times->count;
		looks->counts[times->count] = counts->pdata[i];
		curve_add(times, hours, 0);
	}
	times->first = MIN(times->first, times->count - MIN(times->count, LEAST_POINTS));
	if (times->count && !span_window(looks, window))
		times->count = 1;
}

struct kind_looks *kind_looks_new(const GPtrArray *counts, const struct trend_window *window,
				  const struct coverage *coverage, const GArray *suspects)
{
	struct kind_looks *looks = NEW(struct kind_looks, .is_late = !coverage->from_start);
	bool is_sampled = coverage_is_sampled(coverage);

	looks->suspects = g_hash_table_new(g_int64_hash, g_int64_equal);
	looks->rising_shares = ARRAY_OF(struct rising_share);
	looks->sums_of_sizes = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	choose_looks(looks, counts, window);
	if (looks->times.count < 2)
		return looks;

	FOR_EACH(struct suspect, suspect, suspects)
		g_hash_table_insert(looks->suspects, &suspect->stack, suspect);
	for (unsigned look = 0; look < looks->times.count; look++)
		looks->parts[look] = parts_of(looks, looks->counts[look], is_sampled);
	find_rising_shares(looks);
	if (is_sampled)
		find_unclaimed(looks);
	return looks;
}

void kind_looks_free(struct kind_looks *looks)
{
	for (unsigned look = 0; look < MOST_KEPT_LOOKS; look++)
		g_free(looks->parts[look]);
	g_hash_table_unref(looks->suspects);
	g_free(looks->unclaimed_bytes);
	g_array_unref(looks->rising_shares);
	g_hash_table_unref(looks->sums_of_sizes);
	g_free(looks);
}

unsigned kind_looks_count(const struct kind_looks *looks)
{
	return looks->times.count;
}

bool kind_looks_lack_kinds(const struct kind_looks *looks)
{
	return looks->counts[looks->times.count - 1]->levels->len == KIND_COUNT_MOST_ROWS;
}

/* Of the usable size that a request can get. */
static unsigned highest_class(uint64_t asked_bytes)
{
	asked_bytes = MIN(asked_bytes, BLOCK_MAX_BYTES);
	return kind_class_of_size(asked_bytes + MAX(ROUNDING_BYTES, asked_bytes / 4));
}

struct curve kind_looks_total(const struct kind_looks *looks, uint64_t min_bytes,
			      uint64_t max_bytes)
{
	unsigned lowest = kind_class_of_size(min_bytes), highest = highest_class(max_bytes);
	struct curve total = looks->times;

	for (unsigned look = 0; look < total.count; look++) {
		FOR_EACH(const struct kind_level, level, looks->counts[look]->levels) {
			if (kind_class(level->kind) >= lowest && kind_class(level->kind) <= highest)
				total.levels[look] += level->bytes;
		}
	}
	return total;
}

double kind_looks_unclaimed_bytes(const struct kind_looks *looks, uint64_t min_bytes,
				  uint64_t max_bytes)
{
	unsigned highest = highest_class(max_bytes);
	double least = INFINITY;

	for (unsigned i = kind_class_of_size(min_bytes); looks->unclaimed_bytes && i <= highest;
	     i++)
		least = looks->unclaimed_bytes[i] > 0 ? MIN(least, looks->unclaimed_bytes[i])
						      : least;
	return least;
}
