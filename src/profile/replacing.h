/* profile/replacing.h: finds the stacks that rise only because they take the place of blocks from
 * before the attach. docs/figures.md gives the rules. */
#pragma once
#include "profile/verdict.h"

/* What is known of one stack. */
struct replacing_suspect {
	struct judgement judgement;
	float reused_share; /* of its bytes, those allocated where unknown frees made room */
	float block_bytes;  /* the mean size of the blocks that it keeps */
	bool sizes_vary;
};

/* What is known of the process, over the same window. */
struct replacement_clues {
	double window_hours;
	double unknown_frees_per_hour; /* NAN if not measured */
	double anon_per_hour;	       /* NAN if not measured */
};

/* Turns some verdicts from VERDICT_GROWING into VERDICT_REPLACING. */
void replacing_mark(struct replacing_suspect *suspects, size_t count,
		    const struct replacement_clues *clues);
