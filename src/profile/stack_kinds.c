#include "profile/stack_kinds.h"

#include "profile/kind_history.h"

/* With fewer in the last three quarters of the run, earlier looks count too. */
#define ENOUGH_LOOKS 8
#define SPAN_OVER_LOOK 5
#define WAVERING_SHARE                                                                             \
	0.3 /* of the tracked blocks; fewer may have been allocated during a look                  \
	     */
#define LEAST_SHARE_OF_RISE 0.02
#define NOTABLE_BLOCKS 4
#define CLAIMING_SAMPLES 3
#define ROUNDING_BYTES 32 /* the most that an allocator adds to a small block */

/* The parts of a kind_level that belong to stacks which are rising, and to the others. */
struct level_parts {
	double rising_bytes;
	double rising_variance;
	double rising_blocks;
	double other_bytes; /* under sampling, only what is sure: that of shrinking stacks */
	double other_blocks;
};

struct kind_looks {
	struct curve times; /* with levels of 0 */
	const struct kind_count *counts[MOST_KEPT_LOOKS];
	struct level_parts *parts[MOST_KEPT_LOOKS]; /* one for each level */
	GHashTable *suspects;			    /* by stack_key */
	double *unclaimed_bytes;		    /* by class of sizes; or NULL */
};

/* Kinds of one family. */
struct kind_range {
	uint64_t first;
	uint64_t last;
	double rise_bytes; /* of one stack's blocks */
	double first_bytes;
	int64_t more_blocks;
	unsigned new_blocks;
	unsigned stale_blocks;
	unsigned twice_held_blocks;
};

static const struct kind_level *level_at(const struct kind_count *count, guint index)
{
	return &g_array_index(count->levels, struct kind_level, index);
}

static const struct kind_share *share_at(const struct kind_count *count, guint index)
{
	return &g_array_index(count->shares, struct kind_share, index);
}

static struct level_parts *parts_of(const struct kind_looks *looks, const struct kind_count *count,
				    bool is_sampled)
{
	struct level_parts *parts = g_new0(struct level_parts, count->levels->len + 1);

	FOR_EACH(const struct kind_share, share, count->shares) {
		const struct suspect *suspect = g_hash_table_lookup(looks->suspects, &share->stack);
		guint index = kind_count_find_level(count, share->kind);
		if (!suspect || index == count->levels->len ||
		    level_at(count, index)->kind != share->kind)
			continue;
		if (suspect_rises(suspect)) {
			parts[index].rising_bytes += share->bytes;
			parts[index].rising_variance += share->variance;
			parts[index].rising_blocks += share->blocks;
		} else if (!is_sampled ||
			   suspect->evidence.judgement.verdict == VERDICT_SHRINKING) {
			parts[index].other_bytes += share->bytes;
			parts[index].other_blocks += is_sampled ? 0 : share->blocks;
		}
	}
	return parts;
}

/* Adds one look's figures for a range to the curves. */
static void add_levels(const struct kind_looks *looks, unsigned look, struct kind_range range,
		       struct stack_kinds *kinds)
{
	const struct kind_count *count = looks->counts[look];
	bool is_at_end = look == 0 || look == looks->times.count - 1;

	for (guint i = kind_count_find_level(count, range.first);
	     i < count->levels->len && level_at(count, i)->kind <= range.last; i++) {
		const struct kind_level *level = level_at(count, i);
		const struct level_parts *parts = &looks->parts[look][i];

		kinds->net.levels[look] += level->bytes - parts->other_bytes;
		kinds->net_blocks.levels[look] += level->blocks - parts->other_blocks;
		kinds->older.levels[look] += level->bytes - level->tracked_bytes;
		kinds->rivals.levels[look] += parts->rising_bytes;
		kinds->older_error += is_at_end ? level->variance : 0;
		kinds->rivals_error += is_at_end ? parts->rising_variance : 0;
	}
}

static struct stack_kinds empty_kinds(const struct kind_looks *looks)
{
	const struct curve *times = &looks->times;
	return (struct stack_kinds){
		*times, *times, *times, *times, *times, .families = *times, .family_blocks = *times
	};
}

static struct stack_kinds levels_of(const struct kind_looks *looks, struct kind_range range)
{
	struct stack_kinds kinds = empty_kinds(looks);

	for (unsigned look = 0; look < looks->times.count; look++)
		add_levels(looks, look, range, &kinds);
	return kinds;
}

static void find_unclaimed(struct kind_looks *looks)
{
	unsigned last = looks->times.count - 1;
	const struct kind_count *count = looks->counts[last];

	looks->unclaimed_bytes = g_new0(double, 1 << KIND_CLASS_BITS);
	for (guint i = 0; i < count->levels->len; i++) {
		uint64_t kind = level_at(count, i)->kind;
		if (looks->parts[last][i].rising_blocks >= CLAIMING_SAMPLES)
			continue;

		struct curve net =
			levels_of(looks, (struct kind_range){ .first = kind, .last = kind }).net;
		double rise = net.levels[last] - net.levels[0];
		double *least = &looks->unclaimed_bytes[kind_class(kind)];
		struct level_nature nature = { .floor = MIN_RISE_BYTES };
		if (rise >= MIN_RISE_BYTES && curve_setback(&net) < rise / 2 &&
		    curve_judge(&net, nature).verdict != VERDICT_STEADY)
			*least = *least > 0 ? MIN(*least, rise) : rise;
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
				  bool is_sampled, const GArray *suspects)
{
	struct kind_looks *looks = g_new0(struct kind_looks, 1);

	looks->suspects = g_hash_table_new(g_int64_hash, g_int64_equal);
	choose_looks(looks, counts, window);
	if (looks->times.count < 2)
		return looks;

	FOR_EACH(struct suspect, suspect, suspects)
		g_hash_table_insert(looks->suspects, &suspect->stack, suspect);
	for (unsigned look = 0; look < looks->times.count; look++)
		looks->parts[look] = parts_of(looks, looks->counts[look], is_sampled);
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
	g_free(looks);
}

unsigned kind_looks_count(const struct kind_looks *looks)
{
	return looks->times.count;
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

static struct kind_range *range_for(GArray *ranges, uint64_t kind)
{
	FOR_EACH(struct kind_range, range, ranges) {
		if (kind_family(range->first) == kind_family(kind))
			return range;
	}
	g_array_append_val(ranges, ((struct kind_range){ .first = kind, .last = kind }));
	return &g_array_index(ranges, struct kind_range, ranges->len - 1);
}

/* A stack's blocks in each family span a range of sizes, and it is taken to fill all of it. */
static GArray *ranges_of(const struct kind_looks *looks, uint64_t stack)
{
	GArray *ranges = ARRAY_OF(struct kind_range);
	unsigned last = looks->times.count - 1;

	for (unsigned look = 0; look <= last; look++) {
		const struct kind_count *count = looks->counts[look];
		struct kind_range *range = NULL;
		double bytes = 0;

		for (guint i = kind_count_find_share(count, stack, 0);
		     i < count->shares->len && share_at(count, i)->stack == stack; i++) {
			const struct kind_share *share = share_at(count, i);
			if (!range || kind_family(range->first) != kind_family(share->kind)) {
				range = range_for(ranges, share->kind);
				bytes = 0;
			}
			range->first = MIN(range->first, share->kind);
			range->last = MAX(range->last, share->kind);
			bytes += share->bytes;
			range->first_bytes = look ? range->first_bytes : bytes;
			range->rise_bytes = MAX(range->rise_bytes, bytes - range->first_bytes);
			range->new_blocks += share->new_blocks;
			range->stale_blocks += share->stale_blocks;
			range->twice_held_blocks += share->twice_held_blocks;
			range->more_blocks +=
				((look == last) - (look == 0)) * (int64_t)share->blocks;
		}
	}
	return ranges;
}

/* A table that is refilled in place looks just as if lost blocks had landed behind its stale
 * pointers. What tells is that other blocks of the stack's are not in that table, or that some
 * variable has the newest. A table that is refilled in any order has many new pointers. */
static bool puts_elsewhere(const GArray *ranges, unsigned looks)
{
	unsigned elsewhere = 0, moved_in_table = 0;

	FOR_EACH(const struct kind_range, range, ranges) {
		unsigned others =
			range->new_blocks - range->stale_blocks - range->twice_held_blocks;
		elsewhere += range->twice_held_blocks + (range->stale_blocks ? 0 : others);
		moved_in_table += range->stale_blocks ? others : 0;
	}
	return elsewhere >= looks / 2 && moved_in_table <= looks;
}

/* A block on its way somewhere may be caught with any holder. */
static void drop_slight_ranges(GArray *ranges)
{
	double rise_bytes = 0;

	FOR_EACH(const struct kind_range, range, ranges)
		rise_bytes += range->rise_bytes;
	for (guint i = ranges->len; i-- > 0;) {
		const struct kind_range *range = &g_array_index(ranges, struct kind_range, i);
		if (range->rise_bytes < LEAST_SHARE_OF_RISE * rise_bytes &&
		    range->more_blocks < NOTABLE_BLOCKS)
			g_array_remove_index_fast(ranges, i);
	}
}

/* The sum of a stack's shares in some ranges. */
static struct kind_share share_in(const struct kind_count *count, uint64_t stack,
				  const GArray *ranges)
{
	struct kind_share sum = { 0 };

	FOR_EACH(const struct kind_range, range, ranges) {
		for (guint i = kind_count_find_share(count, stack, range->first);
		     i < count->shares->len && share_at(count, i)->stack == stack &&
		     share_at(count, i)->kind <= range->last;
		     i++)
			kind_share_add(&sum, share_at(count, i));
	}
	return sum;
}

static void add_own(const struct kind_looks *looks, const struct suspect *suspect, bool is_other,
		    struct stack_kinds *kinds)
{
	unsigned last = looks->times.count - 1;
	struct kind_share all = { 0 };

	for (unsigned look = 0; look <= last; look++) {
		struct kind_share own =
			share_in(looks->counts[look], suspect->stack, kinds->ranges);
		double variance = look == 0 || look == last ? own.variance : 0;

		kind_share_add(&all, &own);
		kinds->own.levels[look] = own.bytes;
		kinds->own_error += variance;
		kinds->net.levels[look] += is_other ? own.bytes : 0;
		kinds->rivals.levels[look] -= suspect_rises(suspect) ? own.bytes : 0;
		kinds->rivals_error -= suspect_rises(suspect) ? variance : 0;
	}
	kinds->asked_share = all.asked_bytes / MAX(all.bytes, 1);
	kinds->stale_share = (double)all.stale_blocks / MAX(all.new_blocks, 1);
}

/* Takes ownership of the ranges. */
static void sum_ranges(const struct kind_looks *looks, const struct suspect *suspect,
		       GArray *ranges, struct stack_kinds *kinds)
{
	int64_t more_blocks = 0;

	*kinds = empty_kinds(looks);
	kinds->ranges = ranges;
	kinds->is_held = true;
	FOR_EACH(const struct kind_range, range, kinds->ranges) {
		uint64_t family = kind_family(range->first);
		uint64_t last = family | ((1 << KIND_CLASS_BITS) - 1);
		struct stack_kinds whole =
			levels_of(looks, (struct kind_range){ .first = family, .last = last });
		for (unsigned look = 0; look < looks->times.count; look++) {
			add_levels(looks, look, *range, kinds);
			kinds->families.levels[look] += whole.net.levels[look];
			kinds->family_blocks.levels[look] += whole.net_blocks.levels[look];
		}
		kinds->is_held &= (family & KIND_IS_HELD) != 0;
		more_blocks += range->more_blocks;
	}
	add_own(looks, suspect, !suspect_rises(suspect) && !looks->unclaimed_bytes, kinds);
	kinds->new_samples = MAX(more_blocks, 0);
	kinds->own_error = sqrt(kinds->own_error);
	kinds->rivals_error = sqrt(MAX(kinds->rivals_error, 0));
	kinds->older_error = sqrt(kinds->older_error);
}

/* Older blocks only go. If they seem to come, a look has taken them for another holder's, as it may
 * when a list moves under it. */
static bool holders_waver(const struct stack_kinds *kinds)
{
	struct curve mirrored = kinds->older;
	double own_bytes = 0;

	for (unsigned look = 0; look < mirrored.count; look++) {
		mirrored.levels[look] *= -1;
		own_bytes = MAX(own_bytes, kinds->own.levels[look] + kinds->rivals.levels[look]);
	}
	return curve_setback(&mirrored) > WAVERING_SHARE * own_bytes + 4 * kinds->older_error;
}

/* Makes the ranges take in the same sizes of every family. */
static GArray *in_any_family(const struct kind_looks *looks, const GArray *own)
{
	GArray *ranges = g_array_copy((GArray *)own);
	unsigned lowest = UINT_MAX, highest = 0;

	FOR_EACH(const struct kind_range, range, own) {
		lowest = MIN(lowest, kind_class(range->first));
		highest = MAX(highest, kind_class(range->last));
	}
	for (unsigned look = 0; look < looks->times.count; look++) {
		FOR_EACH(const struct kind_level, level, looks->counts[look]->levels) {
			if (kind_class(level->kind) < lowest || kind_class(level->kind) > highest)
				continue;
			struct kind_range *range = range_for(ranges, level->kind);
			range->first = kind_family(level->kind) | lowest;
			range->last = kind_family(level->kind) | highest;
		}
	}
	return ranges;
}

bool stack_kinds_find(const struct kind_looks *looks, const struct suspect *suspect,
		      struct stack_kinds *kinds)
{
	if (looks->times.count < 2)
		return false;
	g_autoptr(GArray) ranges = ranges_of(looks, suspect->stack);
	if (!ranges->len)
		return false;

	bool is_elsewhere = puts_elsewhere(ranges, looks->times.count);
	drop_slight_ranges(ranges);
	sum_ranges(looks, suspect, g_array_ref(ranges), kinds);
	if (holders_waver(kinds)) {
		stack_kinds_clear(kinds);
		sum_ranges(looks, suspect, in_any_family(looks, ranges), kinds);
		kinds->is_held = false;
	}
	kinds->puts_elsewhere = is_elsewhere;
	return true;
}

void stack_kinds_clear(struct stack_kinds *kinds)
{
	g_clear_pointer(&kinds->ranges, g_array_unref);
}

GArray *stack_kinds_rivals(const struct kind_looks *looks, const struct suspect *suspect,
			   const struct stack_kinds *kinds)
{
	const struct kind_count *latest = looks->counts[looks->times.count - 1];
	GArray *rivals = ARRAY_OF(struct rival);
	uint64_t done = suspect->stack;

	FOR_EACH(const struct kind_share, share, latest->shares) {
		bool is_within = false;
		FOR_EACH(const struct kind_range, range, kinds->ranges)
			is_within |= share->kind >= range->first && share->kind <= range->last;
		if (!is_within || share->stack == done || share->stack == suspect->stack)
			continue;
		done = share->stack;

		const struct suspect *other = g_hash_table_lookup(looks->suspects, &share->stack);
		if (!other || !suspect_rises(other))
			continue;
		struct curve curve = looks->times;
		struct kind_share part = { 0 };
		for (unsigned look = 0; look < curve.count; look++) {
			part = share_in(looks->counts[look], share->stack, kinds->ranges);
			curve.levels[look] = part.bytes;
		}
		struct slope slope = curve_slope(&curve, 0);
		g_array_append_val(
			rivals, ((struct rival){ slope.per_hour, sqrt(part.variance) / slope.hours,
						 other->location }));
	}
	return rivals;
}
