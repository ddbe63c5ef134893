/* snapshot/difference.h: what changed between two moments of one run. */
#pragma once
#include "snapshot/snapshot.h"

/* A snapshot of `now` minus `then`, in which stacks and mappings that did not change are left out.
 * Both must be from one run, as stacks are matched by node. A process that started in between is
 * all change. Trends, losses, the timeline and levels of memory stay those of `now`, except that
 * anon_at_attach_bytes is the level at `then`. Extremes and means are NOT_MEASURED. */
struct snapshot *snapshot_since(const struct snapshot *now, const struct snapshot *then);
