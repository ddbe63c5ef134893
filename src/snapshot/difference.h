/* snapshot/difference.h: what changed between two moments of one run. */
#pragma once
#include "snapshot/snapshot.h"

/* A snapshot of `now` minus `then`, in which stacks and mappings that did not change are left out.
 * Both must be from one run, as stacks are matched by node. A process that started in between is
 * all change. Trends and the timeline stay those of `now`, and anon_at_attach_bytes is the level at
 * `then`. A look keeps its figures, and its growth is that since the look that `then` has. For the
 * rest, see enum figure_kind. */
struct snapshot *snapshot_since(const struct snapshot *now, const struct snapshot *then);

/* The same for one process. The two must have one stack tree. */
struct process_snapshot *process_since(const struct process_snapshot *now,
				       const struct process_snapshot *then);
