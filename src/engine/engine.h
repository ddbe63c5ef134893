/* engine/engine.h: targets in, snapshots out.
 *
 * Three threads do the work. The drain owns the profiles. The resolver turns addresses into frames
 * and makes unwind rules. The control thread attaches, follows the targets' lives and detaches.
 * Names are looked up by whoever asks for a snapshot, so slow debug files hold up none of them. */
#pragma once
#include <errno.h>

#include "ptrace/launch.h"
#include "snapshot/source.h"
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

/* From FILE or FILE:PREFIX. The prefix stays in `text`, and the caller frees `allocator_file`.
 * Inline, so that whatever only reads settings links without the engine. */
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

struct engine;

/* Loads the probes. The options must outlive the engine. */
int engine_new(const struct engine_options *options, struct error *err, struct engine **out);
void engine_free(struct engine *engine); /* returns when no probe is left */
DEFINE_AUTO(struct engine, engine_free)

/* Returns when the process's probes are live. On failure nothing is left in it. */
int engine_add(struct engine *engine, uint32_t pid, struct error *err);

/* Call it after adding the first targets. It announces them, and the engine ends when they have. */
void engine_start(struct engine *engine);

/* In place of those two, for a command from launch_fork. On failure the command is gone. */
int engine_launch(struct engine *engine, struct launch *launch, struct error *err);

/* Lets one process go, if it is a target. It ends as `detached`. */
void engine_detach(struct engine *engine, uint32_t pid);

/* Scans one process for leaks, or all for pid 0. Later snapshots have the result. */
void engine_scan_leaks(struct engine *engine, uint32_t pid);

/* An eventfd that is added to whenever a process ends, calls exec or is detached. */
int engine_departures_fd(const struct engine *engine);

/* A snapshot of only those. It counts as a call of the source's `snapshot`. */
struct snapshot *engine_snapshot_departed(struct engine *engine);

struct source *engine_source(struct engine *engine);
