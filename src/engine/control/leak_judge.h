/* engine/control/leak_judge.h: the part of a scan that follows the stop. It reads files. */
#pragma once
#include "assembly/leak_outcome.h"

/* Gives the outcome its `reach` and `suppressions`, by its `code`. The graph is from scan_run, and
 * the rest is as for reach_new. */
void leak_judge(struct leak_outcome *outcome, struct graph *graph, const GArray *stacks,
		uint64_t born_by_ns);
