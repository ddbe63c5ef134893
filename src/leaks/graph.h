/* leaks/graph.h: which blocks point to which, and what follows from that. It does no I/O, so the
 * target runs on meanwhile. */
#pragma once
#include "profile/block_list.h"
#include "snapshot/leaks.h"

/* A kind, and the pointer's address or the thread's id. The lower of two is the better answer. */
#define NO_ROOT UINT64_MAX

static inline uint64_t root_make(enum root_kind kind, uint64_t place)
{
	return (uint64_t)kind << 56 | place;
}

static inline enum root_kind root_kind(uint64_t root)
{
	return root >> 56;
}

static inline uint64_t root_place(uint64_t root)
{
	return root << 8 >> 8;
}

struct graph {
	struct listed_block *blocks;
	uint32_t count;
	uint32_t *first_edge; /* for each block and one more */
	uint32_t *edges;      /* the blocks pointed to */
	uint64_t *roots;      /* for each block, the best that points straight to it */

	char *doubt; /* why some roots may be missing, as a clause; or NULL */

	/* What scan_run leaves for scan_finish to find the last roots in; or NULL. */
	GPtrArray *stacks;    /* struct thread_stack */
	GArray *regions;      /* struct map_entry */
	GArray *shared_pages; /* see memory/shared_pages.h */
};

#define NO_BLOCK UINT32_MAX

static inline void graph_add_root(struct graph *graph, uint32_t block, uint64_t root)
{
	if (block != NO_BLOCK)
		graph->roots[block] = MIN(graph->roots[block], root);
}

void graph_clear(struct graph *graph);
bool graph_has_lost(const struct graph *graph); /* any block that no root leads to */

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

struct reach {
	GArray *stacks;	 /* struct stack_leaks by the list's index, with only `reachable` figures */
	GArray *samples; /* struct holder_samples, for the largest stacks */
	struct graph lost; /* the blocks that no root leads to, oldest first, and with no roots */
	bool *is_direct;   /* for each of those */
	char *doubt;	   /* the graph's. With one, no block is known to be leaked. */
	uint64_t born_by_ns;
};

/* Changes the graph's roots. `stacks` has a struct listed_stack for each index. Blocks born after
 * `born_by_ns` pass pointers on, but are in no figure. */
struct reach *reach_new(struct graph *graph, const GArray *stacks, uint64_t born_by_ns);
void reach_free(struct reach *reach); /* accepts NULL */
DEFINE_AUTO(struct reach, reach_free)

/* A copy of `stacks` with the leaks filled in. A block is suppressed if its stack is, or if such
 * a block leads to it. `suppressed` has a flag for each stack. */
GArray *reach_tally(const struct reach *reach, const bool *suppressed);
