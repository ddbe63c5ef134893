/* profile/kind_looks.h: the looks that bear on a window, and what they tell of the whole heap and
 * of all its rising stacks. Bytes are usable ones. */
#pragma once
#include "profile/kind_history.h"
#include "profile/verdict.h"

/* A stack while its verdict is being settled. */
struct suspect {
	struct stack_evidence evidence;
	uint64_t stack;	   /* its stack_key */
	uint32_t location; /* of its innermost frame */
	const struct stack_stats *stats;
	bool frees_own; /* more than a few of its blocks */
	/* Answers. */
	struct judgement net;
};

/* Whether its own blocks are, or may be, piling up. */
static inline bool suspect_rises(const struct suspect *suspect)
{
	struct judgement own = suspect->evidence.judgement;
	bool may_hide = suspect->evidence.grain_bytes > 0 && !suspect->evidence.frees;

	if (suspect->evidence.going_per_hour > 0)
		return false;
	return own.verdict == VERDICT_GROWING ||
	       (own.per_hour > 0 && (own.verdict == VERDICT_UNKNOWN || may_hide));
}

/* Whether its blocks only go, as those from before an attach do. A container is often filled at
 * the start by one stack, and refreshed by another. */
static inline bool suspect_gives_way(const struct suspect *suspect)
{
	const struct stack_evidence *evidence = &suspect->evidence;

	return evidence->judgement.verdict == VERDICT_SHRINKING || evidence->going_per_hour > 0;
}

/* The parts of a kind_level that belong to stacks which rise, which give way, and the others. */
struct level_parts {
	double rising_bytes;
	double rising_variance;
	double rising_blocks;
	double going_bytes;
	double going_variance;
	double other_bytes; /* under sampling 0, since it would only add noise */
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

static inline void rising_share_add(struct rising_share *sum, const struct rising_share *part)
{
	sum->per_hour += part->per_hour;
	sum->variance += part->variance;
	sum->is_in_latest |= part->is_in_latest;
}

/* It borrows the counts and the suspects. */
struct kind_looks {
	struct curve times; /* with levels of 0 */
	bool is_late;	    /* the attach was */
	const struct kind_count *counts[MOST_KEPT_LOOKS];
	struct level_parts *parts[MOST_KEPT_LOOKS]; /* one for each level */
	GHashTable *suspects;			    /* by stack_key */
	double *unclaimed_bytes;		    /* by class of sizes; or NULL */

	/* Thousands of stacks may ask for the same. */
	GArray *rising_shares;	   /* by stack and kind */
	GHashTable *sums_of_sizes; /* struct stack_kinds, by a range of any family */
};

struct kind_looks *kind_looks_new(const GPtrArray *counts, const struct trend_window *window,
				  const struct coverage *coverage, const GArray *suspects);
void kind_looks_free(struct kind_looks *looks);
DEFINE_AUTO(struct kind_looks, kind_looks_free)

unsigned kind_looks_count(const struct kind_looks *looks);
bool kind_looks_lack_kinds(const struct kind_looks *looks); /* the latest had too many to keep */

/* The whole heap's blocks of these sizes. */
struct curve kind_looks_total(const struct kind_looks *looks, uint64_t min_bytes,
			      uint64_t max_bytes);

/* The least by which a kind of these sizes rose with too few samples to tell whose it is; or
 * INFINITY. */
double kind_looks_unclaimed_bytes(const struct kind_looks *looks, uint64_t min_bytes,
				  uint64_t max_bytes);
