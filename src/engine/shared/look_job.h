/* engine/shared/look_job.h: one look that the control thread wants of the looker.
 *
 * The control thread fills it in and posts it. From then until the looker's CONTROL_LOOKED it may
 * change only the meter, and read only what the looker leaves alone or is atomic.
 * Each of the two has a reference. */
#pragma once
#include "engine/shared/memory_use.h"
#include "look/kinds.h"
#include "look/stopped_look.h"
#include "snapshot/look.h"

enum tracked_source {
	TRACKED_NOWHERE,   /* the probes have been off for long */
	TRACKED_IN_DRAIN,  /* the looker asks for the list */
	TRACKED_POSTED,	   /* the list was asked for as the probes came off */
	TRACKED_ALL_ALONG, /* every block since the program began, so none is older */
	TRACKED_IN_STOP,   /* a scan for leaks made the list, and read the heap */
};

struct look_job {
	uint32_t id; /* of the image */
	struct process *process;
	/* Its /proc/PID/mem, if BPF no longer tells of an exec; otherwise -1. */
	int memory_fd;
	bool is_last; /* someone is waiting for it */
	enum tracked_source source;
	struct block_list tracked;
	bool tracks_pools;
	struct stopped_look *stopped; /* for TRACKED_IN_STOP; the looker takes it */
	uint64_t posted_ns;
	struct memory_meter meter;
	struct look_kinds kinds; /* the looker renews the marks, and posts the count to the drain */

	/* Answers. */
	_Atomic bool is_done; /* its memory is free again */
	uint64_t began_ns;
	struct look *look;    /* or NULL */
	struct error failure; /* -ESRCH if the image is over */
};

struct look_job *look_job_new(uint32_t id, struct process *process, enum tracked_source source);
void look_job_unref(struct look_job *job);
DEFINE_AUTO(struct look_job, look_job_unref)

/* The looker takes jobs in order, and answers each. */
void looker_post(struct looker_mailbox *looker, struct look_job *job);
