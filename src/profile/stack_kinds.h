/* profile/stack_kinds.h: what a profile's looks tell about the kinds of block that a stack keeps.
 * Bytes are usable ones. */
#pragma once
#include "profile/kind_count.h"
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

	return own.verdict == VERDICT_GROWING ||
	       (own.per_hour > 0 && (own.verdict == VERDICT_UNKNOWN || may_hide));
}

/* The looks that bear on a window. It borrows the counts and the suspects. */
struct kind_looks;
struct kind_looks *kind_looks_new(const GPtrArray *counts, const struct trend_window *window,
				  bool is_sampled, const GArray *suspects);
void kind_looks_free(struct kind_looks *looks);
DEFINE_AUTO(struct kind_looks, kind_looks_free)

unsigned kind_looks_count(const struct kind_looks *looks);

/* The whole heap's blocks of these sizes. */
struct curve kind_looks_total(const struct kind_looks *looks, uint64_t min_bytes,
			      uint64_t max_bytes);

/* The least by which a kind of these sizes rose with too few samples to tell whose it is; or
 * INFINITY. */
double kind_looks_unclaimed_bytes(const struct kind_looks *looks, uint64_t min_bytes,
				  uint64_t max_bytes);

/* Another rising stack's part in the same kinds. */
struct rival {
	double per_hour;
	double error;
	uint32_t location;
};

struct stack_kinds {
	struct curve own;
	struct curve rivals; /* their sum */
	struct curve older;  /* from before the attach */
	struct curve net;    /* those three together; exact even under sampling */
	struct curve net_blocks;
	struct curve families; /* like `net`, of all sizes */
	struct curve family_blocks;

	/* Of the rise of each of the first three, from sampling. */
	double own_error;
	double rivals_error;
	double older_error;

	unsigned new_samples; /* how many more blocks of its own it has than at first */
	double asked_share;   /* of usable bytes */
	double stale_share;   /* of its blocks; see struct counted_block */
	bool puts_elsewhere;  /* than behind those pointers, by the look of its other blocks */
	bool is_held;	      /* all its kinds are */
	GArray *ranges;
};

/* False if no look found a block of the stack's. */
bool stack_kinds_find(const struct kind_looks *looks, const struct suspect *suspect,
		      struct stack_kinds *kinds);
void stack_kinds_clear(struct stack_kinds *kinds);

GArray *stack_kinds_rivals(const struct kind_looks *looks, const struct suspect *suspect,
			   const struct stack_kinds *kinds); /* struct rival */
