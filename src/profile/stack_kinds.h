/* profile/stack_kinds.h: what a profile's looks tell about the kinds of block that a stack keeps.
 * Bytes are usable ones. */
#pragma once
#include "profile/kind_looks.h"

/* Another rising stack's part in the same kinds. */
struct rival {
	double per_hour;
	double error;
	uint32_t location;
};

struct stack_kinds {
	struct curve own;
	struct curve rivals; /* their sum */
	struct curve older;  /* from before the attach, or of stacks that give way */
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
	GArray *ranges;
};

/* False if no look found a block of the stack's. */
bool stack_kinds_find(const struct kind_looks *looks, const struct suspect *suspect,
		      struct stack_kinds *kinds);
void stack_kinds_clear(struct stack_kinds *kinds);

GArray *stack_kinds_rivals(const struct kind_looks *looks, const struct suspect *suspect,
			   const struct stack_kinds *kinds); /* struct rival */
