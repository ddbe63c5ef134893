/* service/snapshot_cache.h: the latest snapshot of each profiled process, for whoever asks.
 * Thread-safe, and nothing slow happens under its lock, so no reader holds up a profiler. */
#pragma once
#include "snapshot/snapshot.h"

#define END_REASONS (END_BUDGET + 1)

struct snapshot_cache;

struct snapshot_cache *snapshot_cache_new(void);
void snapshot_cache_free(struct snapshot_cache *cache);

void snapshot_cache_post(struct snapshot_cache *cache, const char *watch,
			 const struct snapshot *snapshot);

struct query {
	const char *watch; /* or NULL for any */
	uint32_t pid;	   /* or 0 for any */
	bool with_ended;   /* the last few to end, too */
};

struct cache_entry {
	char *watch;
	struct process_snapshot *process;
	int64_t wall_time_ns;
};

/* struct cache_entry, in the order that the processes were first posted. */
GArray *snapshot_cache_find(struct snapshot_cache *cache, const struct query *query);

/* The same as one snapshot, which has the time of its stalest process. */
struct snapshot *snapshot_cache_collect(struct snapshot_cache *cache, const struct query *query);

/* How many of a watch's profiles have ended for a reason, since the service started. */
uint64_t snapshot_cache_ended(struct snapshot_cache *cache, const char *watch,
			      enum end_reason reason);
