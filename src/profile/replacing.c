#include "profile/replacing.h"

/* The share of a stack's rise that must be accounted for. */
#define EXPLAINED 0.6
#define MIN_REUSED_SHARE 0.5
/* Less than this can hide in an allocator's spare memory. */
#define MIN_VISIBLE_BYTES (256 << 10)

struct ranked_suspect {
	struct replacing_suspect *suspect;
	double rank; /* the lowest goes first */
};

static int compare_ranks(const void *left, const void *right)
{
	const struct ranked_suspect *a = left, *b = right;
	return COMPARE(a->rank, b->rank);
}

/* How much faster the growing stacks rise than anonymous memory does. */
static double excess_per_hour(const struct replacing_suspect *suspects, size_t count,
			      double anon_per_hour)
{
	double tracked = 0;
	for (size_t i = 0; i < count; i++) {
		const struct judgement *judgement = &suspects[i].judgement;
		/* A vector may have touched only half of what it gained. */
		if (judgement->verdict == VERDICT_GROWING)
			tracked += judgement->per_hour / (judgement->in_steps ? 2.0 : 1.0);
	}
	return isnan(anon_per_hour) ? 0 : tracked - MAX(anon_per_hour, 0);
}

static bool excess_explains(double excess, const struct replacing_suspect *suspect,
			    const struct replacement_clues *clues)
{
	double rate = suspect->judgement.per_hour;
	return rate * clues->window_hours >= MIN_VISIBLE_BYTES && excess >= EXPLAINED * rate;
}

static double blocks_per_hour(const struct replacing_suspect *suspect)
{
	return suspect->judgement.per_hour / MAX(suspect->block_bytes, 1.0);
}

static bool reuses(const struct replacing_suspect *suspect)
{
	return suspect->reused_share >= MIN_REUSED_SHARE;
}

static bool rises_evenly(const struct replacing_suspect *suspect)
{
	return suspect->judgement.verdict == VERDICT_GROWING && !suspect->judgement.in_steps;
}

static double mismatch(double a, double b)
{
	return fabs(a - b) / (fabs(a) + fabs(b));
}

/* A leak lands in the room that a cache's evictions make as readily as the cache does. So each
 * unknown free accounts for one kept block, and the blocks that are left over are real growth.
 * That is laid on the stacks that best match it, in blocks and in anonymous memory. */
static void mark_by_frees(struct replacing_suspect *suspects, size_t count, double excess,
			  const struct replacement_clues *clues)
{
	g_autoptr(GArray) candidates = ARRAY_OF(struct ranked_suspect);
	double left_over = -clues->unknown_frees_per_hour;
	double estimated = 0;
	double anon = -excess;

	for (struct replacing_suspect *suspect = suspects; suspect < suspects + count; suspect++) {
		bool rises = rises_evenly(suspect) &&
			     (reuses(suspect) || excess_explains(excess, suspect, clues));
		/* One that has nearly levelled off still takes its part. */
		bool creeps = suspect->judgement.verdict == VERDICT_STEADY && reuses(suspect) &&
			      suspect->judgement.per_hour > 0;
		if (rises) {
			g_array_append_val(candidates, ((struct ranked_suspect){ suspect, 0 }));
			anon += suspect->judgement.per_hour;
		}
		if (rises || creeps) {
			left_over += blocks_per_hour(suspect);
			estimated += suspect->sizes_vary ? blocks_per_hour(suspect) : 0;
		}
	}

	FOR_EACH(struct ranked_suspect, one, candidates)
		one->rank = mismatch(blocks_per_hour(one->suspect), left_over) +
			    mismatch(one->suspect->judgement.per_hour, anon) +
			    one->suspect->reused_share;
	g_array_sort(candidates, compare_ranks);

	/* Where sizes vary, blocks are estimated from bytes. In doubt a stack stays growing. */
	left_over += 2 * sqrt(estimated / clues->window_hours);
	FOR_EACH(const struct ranked_suspect, one, candidates) {
		double blocks = blocks_per_hour(one->suspect);
		if (left_over >= (1 - EXPLAINED) * blocks)
			left_over -= blocks;
		else
			one->suspect->judgement.verdict = VERDICT_REPLACING;
	}
}

/* A cache whose entries have become smaller keeps many blocks for each unknown free. */
static void mark_largest(struct replacing_suspect *suspects, size_t count, double excess,
			 const struct replacement_clues *clues)
{
	struct replacing_suspect *largest = NULL;

	for (struct replacing_suspect *suspect = suspects; suspect < suspects + count; suspect++) {
		if (suspect->judgement.verdict == VERDICT_REPLACING)
			excess -= suspect->judgement.per_hour;
		else if (rises_evenly(suspect) && reuses(suspect) &&
			 (!largest || suspect->judgement.per_hour > largest->judgement.per_hour))
			largest = suspect;
	}
	if (largest && excess_explains(excess, largest, clues))
		largest->judgement.verdict = VERDICT_REPLACING;
}

static void mark_by_memory(struct replacing_suspect *suspects, size_t count, double excess,
			   const struct replacement_clues *clues)
{
	g_autoptr(GArray) candidates = ARRAY_OF(struct ranked_suspect);

	for (struct replacing_suspect *suspect = suspects; suspect < suspects + count; suspect++) {
		struct ranked_suspect candidate = { suspect,
						    fabs(suspect->judgement.per_hour - excess) };
		if (rises_evenly(suspect))
			g_array_append_val(candidates, candidate);
	}
	g_array_sort(candidates, compare_ranks);

	FOR_EACH(const struct ranked_suspect, one, candidates) {
		if (excess_explains(excess, one->suspect, clues)) {
			one->suspect->judgement.verdict = VERDICT_REPLACING;
			excess -= one->suspect->judgement.per_hour;
		}
	}
}

void replacing_mark(struct replacing_suspect *suspects, size_t count,
		    const struct replacement_clues *clues)
{
	double excess = excess_per_hour(suspects, count, clues->anon_per_hour);

	if (isnan(clues->unknown_frees_per_hour)) {
		mark_by_memory(suspects, count, excess, clues);
	} else if (clues->unknown_frees_per_hour * clues->window_hours >= 1) {
		mark_by_frees(suspects, count, excess, clues);
		mark_largest(suspects, count, excess, clues);
	}
}
