#include "profile/stack_kinds.h"

#include "profile/kind_history.h"

/* With fewer in the last three quarters of the run, earlier looks count too. */
#define ENOUGH_LOOKS 8
#define SPAN_OVER_LOOK 5
/* Of the tracked blocks. Fewer may have been allocated during a look. */
#define WAVERING_SHARE 0.3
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

/* A rising stack's blocks of one kind. Slopes are linear, so those of its kinds add up. */
struct rising_share {
	const struct suspect *suspect;
	uint64_t kind;
	double per_hour;
	double variance; /* at the latest look */
	bool is_in_latest;
};

struct kind_looks {
	struct curve times; /* with levels of 0 */
	const struct kind_count *counts[MOST_KEPT_LOOKS];
	struct level_parts *parts[MOST_KEPT_LOOKS]; /* one for each level */
	GHashTable *suspects;			    /* by stack_key */
	double *unclaimed_bytes;		    /* by class of sizes; or NULL */

	/* Thousands of stacks may ask for the same. */
	GArray *rising_shares;	   /* by stack and kind */
	GHashTable *sums_of_sizes; /* struct stack_kinds, by a range of any family */
};

/* Kinds of one family. */
struct kind_range {
	uint64_t first;
	uint64_t last;
	bool is_of_any_family; /* then those two are only classes of sizes */
	double rise_bytes;     /* of one stack's blocks */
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
		if (!suspect)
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

static bool range_has(const struct kind_range *range, uint64_t kind)
{
	kind = range->is_of_any_family ? kind_class(kind) : kind;
	return kind >= range->first && kind <= range->last;
}

static bool ranges_have(const GArray *ranges, uint64_t kind)
{
	FOR_EACH(const struct kind_range, range, ranges) {
		if (range_has(range, kind))
			return true;
	}
	return false;
}

/* Adds one look's figures for a kind to the curves. */
static void add_level(const struct kind_looks *looks, unsigned look, guint index,
		      struct stack_kinds *kinds)
{
	const struct kind_level *level = level_at(looks->counts[look], index);
	const struct level_parts *parts = &looks->parts[look][index];
	bool is_at_end = look == 0 || look == looks->times.count - 1;

	kinds->net.levels[look] += level->bytes - parts->other_bytes;
	kinds->net_blocks.levels[look] += level->blocks - parts->other_blocks;
	kinds->older.levels[look] += level->bytes - level->tracked_bytes;
	kinds->rivals.levels[look] += parts->rising_bytes;
	kinds->older_error += is_at_end ? level->variance : 0;
	kinds->rivals_error += is_at_end ? parts->rising_variance : 0;
}

/* For a level of one of the families. It may be of other sizes than the range. */
static void add_of_family(const struct kind_looks *looks, unsigned look, guint index,
			  const struct kind_range *range, struct stack_kinds *kinds)
{
	const struct kind_level *level = level_at(looks->counts[look], index);
	const struct level_parts *parts = &looks->parts[look][index];

	kinds->families.levels[look] += level->bytes - parts->other_bytes;
	kinds->family_blocks.levels[look] += level->blocks - parts->other_blocks;
	if (range_has(range, level->kind))
		add_level(looks, look, index, kinds);
}

static struct stack_kinds empty_kinds(const struct kind_looks *looks)
{
	const struct curve *times = &looks->times;
	return (struct stack_kinds){
		*times, *times, *times, *times, *times, .families = *times, .family_blocks = *times
	};
}

static struct curve net_of_kind(const struct kind_looks *looks, uint64_t kind)
{
	struct stack_kinds kinds = empty_kinds(looks);

	for (unsigned look = 0; look < looks->times.count; look++) {
		guint index;
		if (kind_count_has_level(looks->counts[look], kind, &index))
			add_level(looks, look, index, &kinds);
	}
	return kinds.net;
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

		struct curve net = net_of_kind(looks, kind);
		double rise = net.levels[last] - net.levels[0];
		double *least = &looks->unclaimed_bytes[kind_class(kind)];
		struct level_nature nature = { .floor = MIN_RISE_BYTES };
		if (rise >= MIN_RISE_BYTES && curve_setback(&net) < rise / 2 &&
		    curve_judge(&net, nature).verdict != VERDICT_STEADY)
			*least = *least > 0 ? MIN(*least, rise) : rise;
	}
}

static void rising_share_add(struct rising_share *sum, const struct rising_share *part)
{
	sum->per_hour += part->per_hour;
	sum->variance += part->variance;
	sum->is_in_latest |= part->is_in_latest;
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
				  bool is_sampled, const GArray *suspects)
{
	struct kind_looks *looks = g_new0(struct kind_looks, 1);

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

static bool is_slight(const struct kind_range *range, double all_rise_bytes)
{
	return range->rise_bytes < LEAST_SHARE_OF_RISE * all_rise_bytes &&
	       range->more_blocks < NOTABLE_BLOCKS;
}

/* A block on its way somewhere may be caught with any holder. A stack whose blocks are spread
 * thinly over many holders keeps them all. */
static void drop_slight_ranges(GArray *ranges)
{
	double rise_bytes = 0;
	bool has_notable = false;

	FOR_EACH(const struct kind_range, range, ranges)
		rise_bytes += range->rise_bytes;
	FOR_EACH(const struct kind_range, range, ranges)
		has_notable |= !is_slight(range, rise_bytes);
	for (guint i = ranges->len; has_notable && i-- > 0;) {
		if (is_slight(&g_array_index(ranges, struct kind_range, i), rise_bytes))
			g_array_remove_index_fast(ranges, i);
	}
}

/* The sum of a stack's shares in some ranges. */
static struct kind_share share_in(const struct kind_count *count, uint64_t stack,
				  const GArray *ranges)
{
	struct kind_share sum = { 0 };

	for (guint i = kind_count_find_share(count, stack, 0);
	     i < count->shares->len && share_at(count, i)->stack == stack; i++) {
		if (ranges_have(ranges, share_at(count, i)->kind))
			kind_share_add(&sum, share_at(count, i));
	}
	return sum;
}

/* Completes the sums of the ranges, and takes ownership of those. */
static void add_own(const struct kind_looks *looks, const struct suspect *suspect, GArray *ranges,
		    struct stack_kinds *kinds)
{
	bool is_other = !suspect_rises(suspect) && !looks->unclaimed_bytes;
	unsigned last = looks->times.count - 1;
	struct kind_share all = { 0 };
	int64_t more_blocks = 0;

	kinds->ranges = ranges;
	FOR_EACH(const struct kind_range, range, ranges)
		more_blocks += range->more_blocks;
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
	kinds->new_samples = MAX(more_blocks, 0);
	kinds->own_error = sqrt(kinds->own_error);
	kinds->rivals_error = sqrt(MAX(kinds->rivals_error, 0));
	kinds->older_error = sqrt(kinds->older_error);
}

static struct stack_kinds sum_ranges(const struct kind_looks *looks, const GArray *ranges)
{
	struct stack_kinds kinds = empty_kinds(looks);

	kinds.is_held = true;
	FOR_EACH(const struct kind_range, range, ranges) {
		uint64_t family = kind_family(range->first);
		for (unsigned look = 0; look < looks->times.count; look++) {
			const struct kind_count *count = looks->counts[look];
			for (guint i = kind_count_find_level(count, family);
			     i < count->levels->len &&
			     kind_family(level_at(count, i)->kind) == family;
			     i++)
				add_of_family(looks, look, i, range, &kinds);
		}
		kinds.is_held &= (family & KIND_IS_HELD) != 0;
	}
	return kinds;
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

/* One range that takes in the same sizes of every family. */
static struct kind_range in_any_family(const GArray *ranges)
{
	struct kind_range any = { .first = UINT64_MAX, .is_of_any_family = true };

	FOR_EACH(const struct kind_range, range, ranges) {
		any.first = MIN(any.first, kind_class(range->first));
		any.last = MAX(any.last, kind_class(range->last));
		any.more_blocks += range->more_blocks;
	}
	return any;
}

static struct stack_kinds sum_sizes(const struct kind_looks *looks, const struct kind_range *any)
{
	void *key = GSIZE_TO_POINTER(any->first << KIND_CLASS_BITS | any->last);
	const struct stack_kinds *known = g_hash_table_lookup(looks->sums_of_sizes, key);
	if (known)
		return *known;

	g_autoptr(GHashTable) families = g_hash_table_new(NULL, NULL);
	struct stack_kinds kinds = empty_kinds(looks);
	for (unsigned look = 0; look < looks->times.count; look++) {
		FOR_EACH(const struct kind_level, level, looks->counts[look]->levels) {
			if (range_has(any, level->kind))
				g_hash_table_add(families,
						 GSIZE_TO_POINTER(kind_family(level->kind)));
		}
	}
	for (unsigned look = 0; look < looks->times.count; look++) {
		for (guint i = 0; i < looks->counts[look]->levels->len; i++) {
			uint64_t family = kind_family(level_at(looks->counts[look], i)->kind);
			if (g_hash_table_contains(families, GSIZE_TO_POINTER(family)))
				add_of_family(looks, look, i, any, &kinds);
		}
	}
	g_hash_table_insert(looks->sums_of_sizes, key, g_memdup2(&kinds, sizeof(kinds)));
	return kinds;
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
	*kinds = sum_ranges(looks, ranges);
	add_own(looks, suspect, g_array_ref(ranges), kinds);
	if (holders_waver(kinds)) {
		struct kind_range any = in_any_family(ranges);
		stack_kinds_clear(kinds);
		*kinds = sum_sizes(looks, &any);
		add_own(looks, suspect, g_array_append_val(ARRAY_OF(struct kind_range), any),
			kinds);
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
	const struct rising_share *share = (const void *)looks->rising_shares->data;
	double hours = curve_slope(&looks->times, 0).hours;
	GArray *rivals = ARRAY_OF(struct rival);

	for (guint i = 0; i < looks->rising_shares->len;) {
		struct rising_share sum = { .suspect = share[i].suspect };
		for (; i < looks->rising_shares->len && share[i].suspect == sum.suspect; i++) {
			if (ranges_have(kinds->ranges, share[i].kind))
				rising_share_add(&sum, &share[i]);
		}
		if (sum.is_in_latest && sum.suspect != suspect)
			g_array_append_val(
				rivals, ((struct rival){ sum.per_hour, sqrt(sum.variance) / hours,
							 sum.suspect->location }));
	}
	return rivals;
}
