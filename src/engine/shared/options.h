/* engine/shared/options.h: what an engine is asked to do. It never changes. */
#pragma once
#include <errno.h>

#include "base/error.h"
#include "heapwatch/pace.h"
#include "look/pace.h"
#include "proc/proc_stat.h"
#include "snapshot/snapshot.h"
#include "symbols/module_file.h"

struct engine_options {
	struct coverage coverage;
	uint64_t ring_bytes; /* 0 for its share of the memory */
	uint64_t max_memory_bytes;
	uint64_t duration_ns; /* 0 for no limit */
	double budget;	      /* the slowdown at which to detach, or 0 */
	bool budget_is_default;
	bool follow_forks;
	bool merge;
	bool silent; /* no notices */
	/* It goes on with no targets, and takes more at any time. The first snapshot that shows a
	 * process as ended is the last to show it: the engine then forgets it. Not with `merge`. */
	bool resident;

	/* Adding its pid fails once that is another process's. All zeros for no such check. */
	struct identity chosen;

	bool no_python;	 /* native frames only */
	bool no_touches; /* page faults are not followed */
	bool no_look;	 /* at the memory that was already there */
	/* The least time between a process's looks, and the pace of all of them, which engines may
	 * share. Each has a default. */
	uint64_t look_interval_ns;
	struct look_pace *look_pace;

	struct event_log *log; /* gets every event too, or NULL; not with `resident` */

	/* Each target is scanned for leaks at its end. For a launch, every thread must have SIGCHLD
	 * blocked. */
	bool leaks;
	GPtrArray *suppressions; /* see leaks/suppressions.h; or NULL */

	/* --allocator: probe only this file. The prefix may be NULL. */
	const char *allocator_file;
	const char *allocator_prefix;
	struct debug_search debug;
};

/* Whether a target that passes the budget is still looked at. A scan for leaks is its last word. */
static inline bool engine_options_look_alone(const struct engine_options *options)
{
	return options->budget_is_default && !options->no_look && !options->leaks;
}

/* From FILE or FILE:PREFIX. The prefix stays in `text`, and the caller frees `allocator_file`. */
static inline int engine_options_set_allocator(struct engine_options *options, const char *text,
					       struct error *err)
{
	const char *colon = strrchr(text, ':');
	if (!*text || colon == text)
		return error_set(err, -EINVAL, "no file given; write FILE or FILE:PREFIX");

	g_free((char *)options->allocator_file);
	options->allocator_file = colon ? g_strndup(text, colon - text) : g_strdup(text);
	options->allocator_prefix = colon ? colon + 1 : NULL;
	return 0;
}

/* `sample_bytes` may be SAMPLE_BYTES_AUTO, or 0 for every block. */
static inline void coverage_set_sampling(struct coverage *coverage, uint64_t sample_bytes)
{
	coverage->max_sample_bytes = sample_bytes == SAMPLE_BYTES_AUTO ? 1 << HW_COARSEST_SHIFT : 0;
	coverage->sample_bytes = coverage->max_sample_bytes ?: sample_bytes;
}
