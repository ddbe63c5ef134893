/* snapshot/comparison.h: how one run differs from another. */
#pragma once
#include "snapshot/snapshot.h"

/* The process of `base` that the one at `index` of `now` is compared with, or NULL. */
const struct process_snapshot *snapshot_partner(const struct snapshot *now, size_t index,
						const struct snapshot *base);

/* `now` minus `base`, in the form of snapshot_since. Neither may be a difference.
 * Processes pair up by name, in order, and so do threads. In a module that both runs have in the
 * same build, frames match by address. Elsewhere they match by function, so the calls from one
 * function to another become one stack, which shows the lines of the largest. If either has
 * only a look, the result has no calls. */
struct snapshot *snapshot_compare(const struct snapshot *now, const struct snapshot *base);
