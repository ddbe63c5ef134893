/* service/unprobed_looks.h: what the looks at one process have shown since it last had probes. */
#pragma once
#include "profile/look_series.h"
#include "service/growth_alarms.h"
#include "service/inspector.h"

/* What all of them hold. */
struct looks_kept {
	uint64_t most_bytes;
	uint64_t bytes;
};

/* Start with one of zeros. */
struct unprobed_looks {
	struct process_snapshot *latest; /* or NULL */
	char *failure;			 /* why the latest try gave no look, or NULL */
	uint64_t due_ns;
	uint64_t program;     /* see proc_program_mark */
	uint64_t start_ns;    /* what their times count from, or 0 until the first */
	bool follows_profile; /* which ended at start_ns, and is of the same program */

	struct growth_alarms *alarms; /* or NULL */
	struct look_series *series;
	struct looks_kept *kept; /* where `bytes` are counted */
	uint64_t bytes;
};

void unprobed_looks_clear(struct unprobed_looks *looks);

/* Keeps the job's look if there is room, or else why there is none. */
void unprobed_looks_add(struct unprobed_looks *looks, struct inspector_job *job,
			struct looks_kept *kept);

/* A copy of a profile that has ended, with the look of `later`, which follows that profile. */
struct process_snapshot *profile_with_later_look(const struct process_snapshot *profile,
						 const struct process_snapshot *later);
