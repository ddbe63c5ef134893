/* assembly/assembly.h: makes whole snapshots of processes from what their profiles surveyed, by
 * adding who they are, the names of their frames, their leaks, looks and warnings. A live run and
 * the replay of an event log both end here. For one thread at a time. */
#pragma once
#include "assembly/frame_names.h"

/* The locations of one profile's frames, kept from one of its snapshots to the next. */
struct named_frames {
	struct frame_names *names;
	struct frame_names *own; /* the same, unless they are shared */
	GPtrArray *locations;
	/* An interpreter among the frames whose own frames cannot be read, or NULL. */
	const struct code_module *unknown_python;
	struct python_build python;
};

void named_frames_init(struct named_frames *frames, struct frame_names *shared); /* or NULL */
void named_frames_clear(struct named_frames *frames); /* may be repeated */

/* All are lent until assembly_finish. */
struct process_parts {
	struct process_snapshot *process; /* from survey_finish; it is completed in place */
	/* Who it is, how it ended, its slowdown and cgroup, and warnings. */
	const struct process_snapshot *facts;
	const GPtrArray *leak_outcomes; /* struct leak_outcome; or NULL */
	struct named_frames *named;
	const GPtrArray *looks; /* struct look, of its processes; or NULL */
};

struct assembly *assembly_new(struct modules *modules);

/* `frames` is from survey_finish too. */
void assembly_add(struct assembly *assembly, struct process_parts parts, const GArray *frames);

/* Reads debug information, which can take long, and frees the assembly. The suppressions are the
 * user's, and may be NULL. */
void assembly_finish(struct assembly *assembly, const GPtrArray *suppressions);
