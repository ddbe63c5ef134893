/* leaks/reach.h: what follows for the tracked blocks from a graph of pointers. It does no I/O, so
 * the target runs on meanwhile. */
#pragma once
#include "leaks/graph.h"
#include "leaks/nodes.h"

#define HOLDER_SAMPLES 15
#define NO_STACK UINT32_MAX

/* How blocks picked evenly over a stack's reachable bytes are held. */
struct holder_samples {
	uint32_t stack;
	struct chain {
		uint64_t root;
		uint32_t via; /* the nearest other stack on the way, or NO_STACK */
	} chains[HOLDER_SAMPLES];
};

struct lost_block {
	uint64_t size_bytes : 40;
	uint64_t stack : 24;
	bool is_direct;
	bool is_counted; /* in its stack's figures */
};

struct reach {
	GArray *stacks;	 /* struct stack_leaks by the list's index, with only `reachable` figures */
	GArray *samples; /* struct holder_samples, for the largest stacks */

	/* struct lost_block: the tracked blocks that no root leads to. They are the first of the
	 * graph's blocks, and the untracked ones that only they lead to are the rest. */
	GArray *lost;
	struct graph lost_graph;

	uint64_t left_out; /* disputed blocks that no root leads to */
	char *doubt;	   /* the graph's. With one, no block is known to be leaked. */
};

/* Blocks that are untracked, or born after `born_by_ns`, pass pointers on but are in no figure. */
struct reach *reach_new(const struct graph *graph, const struct nodes *nodes, uint64_t born_by_ns);
void reach_free(struct reach *reach); /* accepts NULL */
DEFINE_AUTO(struct reach, reach_free)

/* A copy of `stacks` with the leaks filled in. A block is suppressed if its stack is, or if such
 * a block leads to it. `suppressed` has a flag for each stack. */
GArray *reach_tally(const struct reach *reach, const bool *suppressed);
