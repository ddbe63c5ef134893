/* report/views/joined_stacks.h: one line of a script allocates through many stacks, which differ
 * only in the libraries and the interpreter that it calls. Those with one verdict share a row. */
#pragma once
#include "report/text/labels.h"

struct joined_row {
	uint32_t first; /* the stack that stands for them: the fastest, or else the largest */
	uint32_t count;
	struct stack_stats sum; /* with the node and end of the first */
};

struct joined_stacks;

/* `stacks` has struct stack_stats, with nodes of the labeler's process. */
struct joined_stacks *joined_stacks_new(const GArray *stacks, struct labeler *labeler);
void joined_stacks_free(struct joined_stacks *joined); /* accepts NULL */

/* NULL if the stack has a row to itself, or `joined` is NULL. */
const struct joined_row *joined_row_of(const struct joined_stacks *joined, uint32_t stack);

/* By stack_key: the row of a stack that another stands for; else NULL. */
const struct joined_row *joined_row_by_key(const struct joined_stacks *joined, uint64_t key);
