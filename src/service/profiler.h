/* service/profiler.h: the thread that profiles one watch's processes. It has an engine only while
 * it has a target, because a loaded engine costs every system call on the host a little. */
#pragma once
#include "proc/proc_stat.h"
#include "service/archive.h"
#include "service/snapshot_cache.h"

#define NEVER UINT64_MAX /* as a time */

enum outcome {
	OUTCOME_ATTACHED,
	OUTCOME_REFUSED,
	OUTCOME_NO_MEMORY, /* for now: others may end */
	OUTCOME_DETACHED,
	OUTCOME_OVER_BUDGET,
	OUTCOME_GONE,
};

struct profiler_outputs {
	struct snapshot_cache *cache;
	struct archive *archive;
	/* Called on the profiler's thread. `why` comes with a refusal. */
	void (*report)(void *context, const struct watch *watch, struct identity identity,
		       enum outcome outcome, const char *why);
	void *context;
};

struct profiler;

struct profiler *profiler_start(struct watch *watch, const struct profiler_outputs *outputs);

/* The calls up to profiler_stop are served in order, and do not wait. */

/* Comes first. The memory applies from the next time that it loads an engine. */
void profiler_set_limits(struct profiler *profiler, uint64_t interval_ns, uint64_t memory_bytes);
void profiler_attach(struct profiler *profiler, struct identity identity);
void profiler_detach(struct profiler *profiler, struct identity identity); /* if it is attached */
void profiler_scan_leaks(struct profiler *profiler, uint32_t pid);	   /* 0 for all */
/* Posts fresh snapshots to the cache, and then pushes an item to `served`. */
void profiler_refresh(struct profiler *profiler, GAsyncQueue *served);

void profiler_stop(struct profiler *profiler); /* detaches, and posts the last snapshots */
void profiler_free(struct profiler *profiler); /* waits until it has stopped */
