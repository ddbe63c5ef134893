#include "model/replacing.h"

/* The share of a stack's rise that must be accounted for. */
#define EXPLAINED 0.6
#define MIN_REUSED_SHARE 0.5
/* Less than this can hide in an allocator's spare memory. */
#define MIN_VISIBLE_BYTES (256 << 10)

struct candidate {
	struct suspect *suspect;
	double rank; /* the lowest goes first */
};

static int compare_ranks(const void *a, const void *b)
{
	double left = ((const struct candidate *)a)->rank;
	double right = ((const struct candidate *)b)->rank;
	return (left > right) - (left < right);
}

/* How much faster the growing stacks rise than anonymous memory does. */
static double excess_per_hour(const struct suspect *suspects, size_t count, double anon_per_hour)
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

static bool excess_explains(double excess, const struct suspect *suspect,
			    const struct replacement_clues *clues)
{
	double rate = suspect->judgement.per_hour;
	return rate * clues->window_hours >= MIN_VISIBLE_BYTES && excess >= EXPLAINED * rate;
}

static double blocks_per_hour(const struct suspect *suspect)
{
	return suspect->judgement.per_hour / MAX(suspect->block_bytes, 1.0);
}

/* Stacks that have nearly levelled off still take their part of the unknown frees. */
static double spare_frees_per_hour(const struct suspect *suspects, size_t count, double frees)
{
	for (size_t i = 0; i < count; i++) {
		const struct suspect *suspect = &suspects[i];
		if (suspect->judgement.verdict == VERDICT_STEADY &&
		    suspect->reused_share >= MIN_REUSED_SHARE && suspect->judgement.per_hour > 0)
			frees -= blocks_per_hour(suspect);
	}
	return frees;
}

/* A leak lands in the room that a cache's evictions make as readily as the cache does. So each
 * unknown free accounts for one kept block, and the stacks that took most of the room go first. */
static void mark_by_frees(GArray *candidates, double frees, double excess,
			  const struct replacement_clues *clues)
{
	bool first = clues->unknown_frees_per_hour * clues->window_hours >= 1;

	for (guint i = 0; i < candidates->len; i++) {
		struct suspect *suspect = g_array_index(candidates, struct candidate, i).suspect;
		double needed = blocks_per_hour(suspect);
		bool reuses = suspect->reused_share >= MIN_REUSED_SHARE;
		bool unseen = excess_explains(excess, suspect, clues);

		/* Smaller entries than before need less than one free each. */
		if (frees >= EXPLAINED * needed ? !reuses && !unseen : !(first && reuses && unseen))
			continue;
		suspect->judgement.verdict = VERDICT_REPLACING;
		excess -= suspect->judgement.per_hour;
		frees -= needed;
		if (suspect->sizes_vary)
			frees -= 2 * sqrt(needed / clues->window_hours);
		first = false;
	}
}

static void mark_by_memory(GArray *candidates, double excess, const struct replacement_clues *clues)
{
	for (guint i = 0; i < candidates->len; i++) {
		struct suspect *suspect = g_array_index(candidates, struct candidate, i).suspect;
		if (excess_explains(excess, suspect, clues)) {
			suspect->judgement.verdict = VERDICT_REPLACING;
			excess -= suspect->judgement.per_hour;
		}
	}
}

void replacing_mark(struct suspect *suspects, size_t count, const struct replacement_clues *clues)
{
	g_autoptr(GArray) candidates = g_array_new(FALSE, FALSE, sizeof(struct candidate));
	bool by_frees = !isnan(clues->unknown_frees_per_hour);
	double excess = excess_per_hour(suspects, count, clues->anon_per_hour);

	for (struct suspect *suspect = suspects; suspect < suspects + count; suspect++) {
		double rate = suspect->judgement.per_hour;
		if (suspect->judgement.verdict != VERDICT_GROWING || suspect->judgement.in_steps)
			continue;
		struct candidate candidate = { suspect, by_frees ? -rate * suspect->reused_share
								 : fabs(rate - excess) };
		g_array_append_val(candidates, candidate);
	}
	g_array_sort(candidates, compare_ranks);

	if (by_frees)
		mark_by_frees(candidates,
			      spare_frees_per_hour(suspects, count, clues->unknown_frees_per_hour),
			      excess, clues);
	else
		mark_by_memory(candidates, excess, clues);
}
