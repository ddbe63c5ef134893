#include "profile/stack_kinds.h"

/* Of the tracked blocks. Fewer may have been allocated during a look. */
#define WAVERING_SHARE 0.3
#define LEAST_SHARE_OF_RISE 0.02
#define NOTABLE_BLOCKS 4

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
	const struct kind_level *level = kind_count_level(looks->counts[look], index);
	const struct level_parts *parts = &looks->parts[look][index];
	bool is_at_end = look == 0 || look == looks->times.count - 1;

	kinds->net.levels[look] += level->bytes - parts->other_bytes;
	kinds->net_blocks.levels[look] += level->blocks - parts->other_blocks;
	kinds->older.levels[look] +=
		parts->going_bytes + (looks->is_late ? level->bytes - level->tracked_bytes : 0);
	kinds->rivals.levels[look] += parts->rising_bytes;
	if (is_at_end)
		kinds->older_error += looks->is_late ? level->variance : parts->going_variance;
	kinds->rivals_error += is_at_end ? parts->rising_variance : 0;
}

/* For a level of one of the families. It may be of other sizes than the range. */
static void add_of_family(const struct kind_looks *looks, unsigned look, guint index,
			  const struct kind_range *range, struct stack_kinds *kinds)
{
	const struct kind_level *level = kind_count_level(looks->counts[look], index);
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
		     i < count->shares->len && kind_count_share(count, i)->stack == stack; i++) {
			const struct kind_share *share = kind_count_share(count, i);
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
	     i < count->shares->len && kind_count_share(count, i)->stack == stack; i++) {
		if (ranges_have(ranges, kind_count_share(count, i)->kind))
			kind_share_add(&sum, kind_count_share(count, i));
	}
	return sum;
}

/* Completes the sums of the ranges, and takes ownership of those. */
static void add_own(const struct kind_looks *looks, const struct suspect *suspect, GArray *ranges,
		    struct stack_kinds *kinds)
{
	bool is_other =
		!suspect_rises(suspect) && !suspect_gives_way(suspect) && !looks->unclaimed_bytes;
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

	FOR_EACH(const struct kind_range, range, ranges) {
		uint64_t family = kind_family(range->first);
		for (unsigned look = 0; look < looks->times.count; look++) {
			const struct kind_count *count = looks->counts[look];
			for (guint i = kind_count_find_level(count, family);
			     i < count->levels->len &&
			     kind_family(kind_count_level(count, i)->kind) == family;
			     i++)
				add_of_family(looks, look, i, range, &kinds);
		}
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
			uint64_t family =
				kind_family(kind_count_level(looks->counts[look], i)->kind);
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
