/* service/tracked.h: one process, from being seen to being profiled. The tracker's lock is held. */
#pragma once
#include "service/growth.h"
#include "service/profiler.h"
#include "service/unprobed_looks.h"

enum tracked_state {
	TRACKED_FOLLOWED, /* with no probes, until it grows */
	TRACKED_WAITING,  /* for its probes, or for room under max_processes or max_memory */
	TRACKED_PROFILED,
	TRACKED_FINISHED, /* its profile_for is over */
	TRACKED_OVER_BUDGET,
	TRACKED_REFUSED,
	TRACKED_UNMATCHED, /* this and the next are never listed */
	TRACKED_IGNORED,
};
#define LISTED_STATES TRACKED_UNMATCHED

const char *tracked_state_name(enum tracked_state state);

/* A watch in force. */
struct active_watch {
	struct watch *watch;
	struct profiler *profiler;
	uint32_t rank;	    /* in the configuration */
	uint32_t busy;	    /* processes that its profiler has been given, and has not given back */
	uint32_t inspected; /* those others that are looked at regularly */
};

struct tracked {
	struct proc_stat stat;
	uint64_t inode; /* of its /proc directory: a new one may mean a new process */
	uint64_t scan;	/* the last that saw it */
	uint64_t seen_first_ns;
	uint64_t match_ns; /* when it is next matched against the watches */
	uint64_t due_ns;   /* when its state next calls for something */

	enum tracked_state state;
	struct active_watch *active; /* NULL unless the state is listed */
	bool has_profiler;	     /* it was handed over, and has not been given back */
	struct rise *rise;	     /* while it is followed */
	int64_t anon_bytes;
	unsigned refusals;
	unsigned times_over_budget;
	char *why;

	struct unprobed_looks looks;
	bool is_inspected;	 /* it counts among its watch's */
	uint64_t grew_ns;	 /* since when it has waited for a look to decide, or 0 */
	char *excuse;		 /* why its latest growth was not probed, or NULL */
	uint64_t excuse_ends_ns; /* when that growth leaves the window */
	uint64_t excused_ns;	 /* when the journal was last told of one */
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

/* Whether it should be looked at now, as often as its watch's processes are. */
bool tracked_is_due_for_look(const struct tracked *tracked, uint64_t now_ns);
bool tracked_can_be_looked_at(const struct tracked *tracked);
void tracked_take_look(struct tracked *tracked, struct inspector_job *job, struct looks_kept *kept,
		       uint64_t interval_ns);

/* For a process that has met when_growing: waits for no look to say whether to probe it. */
void tracked_probe_grown(struct tracked *tracked);
