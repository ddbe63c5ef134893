/* report/formats/holder_stacks.h: a look alone as stacks, for the formats that have only those. */
#pragma once
#include "report/options.h"

struct holder_stack {
	const GPtrArray *names; /* char *, printable: the holder, and then the types down from it */
	int64_t blocks;
	int64_t bytes; /* in a difference, both are changes; by growth, this is a rate */
};

/* Calls `take` with each path of the holders' tree that has bytes of its own, or with each type if
 * the look has no holders. Growth is known for each type under a holder, so in a difference or by
 * that metric a stack has just those two, or the type alone for growth of no known holder. */
void holder_stacks_each(const struct process_snapshot *process, enum metric metric,
			void (*take)(const struct holder_stack *stack, void *context),
			void *context);

/* For a snapshot of looks alone. Fails unless one has stacks of that metric. */
int holder_stacks_check(const struct snapshot *snapshot, enum metric metric, struct error *err);
