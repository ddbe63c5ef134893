/* look/ownership.h: which roots each block belongs to.
 *
 * Any word may pass for a pointer, so the sure ones decide first: the strong pointers from each
 * class of roots, and only then the weak ones from each. A block belongs to all the roots that lead
 * to it in the first of those stages to reach it. So a root that alone has a block dominates it. */
#pragma once
#include "base/bits.h"
#include "look/roots.h"

#define NO_NAMED_ROOT UINT32_MAX

/* Indexes of struct named_root. With neither, it is of the blocks that no root leads to, or, if it
 * has more, of those whose sets were too many to tell apart. */
struct root_set {
	uint32_t first;
	uint32_t second;
	bool has_more;
};

struct ownership {
	GArray *sets;	  /* struct root_set */
	uint32_t *labels; /* for each block */
};

struct ownership ownership_find(const struct graph *graph, const GArray *roots);
void ownership_clear(struct ownership *ownership);

#define STAGE_SHIFT 28

static inline uint32_t ownership_set_of(const struct ownership *ownership, uint32_t block)
{
	return ownership->labels[block] & ((1U << STAGE_SHIFT) - 1);
}

/* Leaves in the graph only the edges that count, between blocks of one set, and none as weak.
 * Returns a bit for each block: whether it is reached from outside its set, or not at all. */
uint8_t *ownership_prune(const struct ownership *ownership, struct graph *graph,
			 const GArray *roots);
