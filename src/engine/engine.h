/* engine/engine.h: targets in, snapshots out.
 *
 * Four threads do the work. The drain owns the profiles. The resolver turns addresses into frames
 * and makes unwind rules. The control thread attaches, follows the targets' lives and detaches.
 * The looker reads the targets' whole heaps, in the background.
 * Names are looked up by whoever asks for a snapshot, so slow debug files hold up none of them.
 * engine/shared/messages.h has all that passes between them. */
#pragma once
#include "engine/shared/options.h"
#include "ptrace/launch.h"
#include "snapshot/source.h"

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

/* Scans one process for leaks, or all for pid 0. Later snapshots have the result. It
 * waits for the look from the same stop too, but not for ever. */
void engine_scan_leaks(struct engine *engine, uint32_t pid);

/* Becomes readable, and stays so, once the run is over and the probes are off. Never read it. The
 * source ends only after that, when each process that lives on has had its last look. */
int engine_detached_fd(const struct engine *engine);
double engine_look_progress(struct engine *engine); /* of those looks, from 0 to 1 */
void engine_skip_looks(struct engine *engine);	    /* each keeps the look that it has */

/* An eventfd that is added to whenever a process ends, calls exec or is detached. */
int engine_departures_fd(const struct engine *engine);

/* A snapshot of only those. It counts as a call of the source's `snapshot`. */
struct snapshot *engine_snapshot_departed(struct engine *engine);

struct source *engine_source(struct engine *engine);
