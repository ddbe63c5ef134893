/* cli/recorder.h: another source's snapshots, each added on its way to the captures that -o names
 * and to the history. That happens on the thread that asks for the snapshot. */
#pragma once
#include "cli/options.h"
#include "snapshot/history.h"

struct recorder;

/* It borrows both. */
struct recorder *recorder_new(struct source *inner, const struct options *options);
void recorder_free(struct recorder *recorder);
DEFINE_AUTO(struct recorder, recorder_free)

struct source *recorder_source(struct recorder *recorder);
struct history *recorder_history(struct recorder *recorder);

/* Whether it needs a snapshot at each interval, even if nobody looks at them. */
bool recorder_is_active(const struct recorder *recorder);

/* Whether the output at this path is written as the run goes. */
bool recorder_writes(const char *path);

/* Closes the captures. False, after a notice, if one lacks the last snapshot. */
bool recorder_finish(struct recorder *recorder);
