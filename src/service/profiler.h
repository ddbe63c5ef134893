/* service/profiler.h: the thread that profiles one watch's processes. It has an engine only while
 * it has a target, because a loaded engine costs every system call on the host a little. */
#pragma once
#include "proc/proc_stat.h"
#include "service/archive.h"
#include "service/snapshot_cache.h"

#define NEVER UINT64_MAX /* as a time */
#define INTERVALS_PER_LOOK 6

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
	struct look_pace *look_pace; /* the whole service's */
	/* Called on the profiler's thread. `why` comes with a refusal. */
	void (*report)(void *context, const struct watch *watch, struct identity identity,
		       enum outcome outcome, const char *why);
	void *context;
};

struct profiler;

struct profiler *profiler_start(struct watch *watch, const struct profiler_outputs *outputs);

struct profiler_command {
	enum {
		PROFILER_SET_LIMITS, /* comes first; the memory applies from the next engine on */
		PROFILER_ATTACH,
		PROFILER_DETACH,     /* if it is attached */
		PROFILER_SCAN_LEAKS, /* of identity.pid, or of all if that is 0 */
		PROFILER_REFRESH,    /* posts snapshots to the cache, then pushes to `served` */
		PROFILER_STOP,	     /* only for profiler_stop */
	} kind;
	uint64_t interval_ns;
	uint64_t memory_bytes;
	struct identity identity;
	GAsyncQueue *served; /* takes a reference, as the wait may be over by then */
};

/* Commands are served in order. Neither this nor profiler_stop waits. */
void profiler_send(struct profiler *profiler, struct profiler_command command);
#define PROFILER_SEND(profiler, ...)                                                               \
	profiler_send(profiler, (struct profiler_command){ .kind = __VA_ARGS__ })

void profiler_stop(struct profiler *profiler); /* detaches, and posts the last snapshots */
void profiler_free(struct profiler *profiler); /* waits until it has stopped */
