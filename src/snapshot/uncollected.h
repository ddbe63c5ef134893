/* snapshot/uncollected.h: tells garbage that awaits a collector from growth. Between two
 * collections it rises just as a leak does, but into memory that the last one left free. */
#pragma once
#include "snapshot/snapshot.h"

/* Takes back `growing` from each stack whose blocks a collector frees and whose rise resident
 * memory does not follow, and from the sums that rise with it. The frames must have their names. */
void uncollected_withdraw_growth(struct process_snapshot *process);

/* Whether a garbage collector frees the blocks that the stack allocates. */
bool collector_frees(const struct process_snapshot *process, uint32_t node);
