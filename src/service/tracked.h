/* service/tracked.h: one process, from being seen to being profiled. The tracker's lock is held. */
#pragma once
#include "service/growth.h"
#include "service/tracker.h"

/* A watch in force. */
struct active_watch {
	struct watch *watch;
	struct profiler *profiler;
	uint32_t rank; /* in the configuration */
	uint32_t busy; /* processes that its profiler has been given, and has not given back */
};

struct tracked {
	struct proc_stat stat;
	uint64_t inode; /* of its /proc directory: a new one may mean a new process */
	uint64_t scan;	/* the last that saw it */
	uint64_t seen_first_ns;
	uint64_t match_ns; /* when it is next matched against the watches */
	uint64_t due_ns;   /* when its standing next calls for something */

	enum standing standing;
	struct active_watch *active; /* NULL unless the standing is listed */
	bool has_profiler;	     /* to its watch's profiler */
	struct growth *growth;
	int64_t anon_bytes;
	unsigned refusals;
	unsigned times_over_budget;
	char *why;
};

struct tracked *tracked_new(const struct proc_stat *stat);
void tracked_free(struct tracked *tracked);

/* Makes it unmatched, as if it had only just been seen. */
void tracked_reset(struct tracked *tracked);

/* Does whatever is due. */
void tracked_advance(struct tracked *tracked, const GPtrArray *watches, uint64_t now_ns,
		     uint64_t interval_ns);

void tracked_take_outcome(struct tracked *tracked, enum outcome outcome, const char *why,
			  uint64_t interval_ns);
