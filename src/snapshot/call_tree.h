/* snapshot/call_tree.h: stacks merged by function, from each thread's start to the allocator. */
#pragma once
#include "snapshot/functions.h"

struct tree_call {
	uint32_t parent;   /* always a smaller index; NO_NODE for the root, which is first */
	uint32_t function; /* NO_FUNCTION for the root, and for stacks with no frames */
	int64_t own;	   /* the weight of the stacks that end here */
	int64_t total;	   /* with that of all below */
};

/* An array of struct tree_call, given a weight for each of the process's stacks. Stacks that weigh
 * nothing are left out. So are folded functions, unless a stack has nothing else. */
GArray *call_tree_new(const struct function_index *index, const int64_t *weights);
