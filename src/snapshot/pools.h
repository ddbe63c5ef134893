/* snapshot/pools.h: Python's small objects, where they are not tracked and a look counts them. */
#pragma once
#include "snapshot/look.h"

#define PYMALLOC_NAME "pymalloc"

/* Takes pymalloc's arenas off the list of mappings, though not off their total. The look has what
 * is in them, and the line that needed a new one is seldom the line that filled the last. */
void pools_withdraw_mappings(struct process_snapshot *process);

/* How fast those objects grow, by the looks: the verdicts' rates, or with none the mean since the
 * first look. 0 if they are tracked, or there are none. */
int64_t pools_bytes_per_hour(const struct process_snapshot *process);

/* Whether the interpreter mapped it for pools. */
bool mapping_is_of_arenas(const struct process_snapshot *process,
			  const struct mapping_stats *mapping);

/* Whether the process has pools whose objects have no stacks, with or without a look. */
bool pools_are_untracked(const struct process_snapshot *process);

/* Whether the interpreter touched those pages, and a look tells better what is in them. */
bool touch_is_of_counted_pools(const struct process_snapshot *process,
			       const struct touch_stats *touch);

/* Whether it is the interpreter's own native code. */
bool location_is_in_cpython(const struct location *location);
