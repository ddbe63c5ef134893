/* snapshot/moments.h: when a run's snapshots were taken, and which of them are worth keeping. */
#pragma once
#include "snapshot/snapshot.h"

struct moment {
	int64_t id; /* rises by one with each snapshot taken, from 1 */
	int64_t wall_time_ns;
	int64_t time_ns;    /* since the start of the run */
	int64_t live_bytes; /* of all processes */
};

static inline const struct moment *moment_at(const GArray *moments, size_t index)
{
	return &g_array_index(moments, struct moment, index);
}

/* Appends the moment of the run's next snapshot. */
void moments_add(GArray *moments, const struct snapshot *snapshot);

/* Each returns an index. */
size_t moments_fullest(const GArray *moments);
size_t moments_nearest(const GArray *moments, uint64_t time_ns);

/* The one that would be missed least; never the first, the fullest or the last, so there have to
 * be more than MOMENTS_ALWAYS_KEPT. Those left cover the whole run, more densely at its end. */
#define MOMENTS_ALWAYS_KEPT 3
size_t moments_most_dispensable(const GArray *moments);

/* How many snapshots like this one to hold in memory for a report that shows several. */
size_t moments_affordable(const struct snapshot *snapshot, uint64_t max_memory_bytes);
