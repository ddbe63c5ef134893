/* service/inspector.h: the thread that looks at the memory of matched processes that have no
 * probes. It needs no BPF, takes one look at a time, and asks the tracker which is next. */
#pragma once
#include "look/pace.h"
#include "proc/proc_stat.h"
#include "service/watch.h"

struct inspector_job {
	struct identity identity;
	struct watch *watch;	   /* one reference */
	bool decides;		   /* whether it is probed, which needs only the account */
	uint64_t max_memory_bytes; /* of the whole service */
	struct memory_meter meter; /* the only member that another thread may touch meanwhile */

	/* Answers. */
	uint64_t began_ns;
	uint64_t program;	      /* see proc_program_mark */
	struct look *look;	      /* or NULL */
	struct process_snapshot *who; /* with a look; see look/look_snapshot.h */
	struct error failure;
};

/* Both are called on the inspector's thread. A job stays where it is from one to the other. */
struct inspector_calls {
	bool (*choose)(void *context, struct inspector_job *job); /* false if none is due */
	void (*answer)(void *context, struct inspector_job *job);
	void *context;
};

struct inspector *inspector_start(struct look_pace *pace, struct inspector_calls calls);
void inspector_wake(struct inspector *inspector); /* a job may have come due */
void inspector_stop(struct inspector *inspector); /* after any job, so cancel that first */
