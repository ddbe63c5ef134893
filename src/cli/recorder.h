/* cli/recorder.h: another source's snapshots after --focus and --ignore, each added on its way to
 * the captures that -o names and to the history, on the thread that asks for the snapshot. */
#pragma once
#include "cli/options.h"
#include "snapshot/history.h"

struct recorder {
	struct source source;
	bool is_active; /* it needs a snapshot at each interval, even if nobody looks at them */

	/* The rest are its own. */
	struct source *inner;
	struct history *history;
	const struct options *options;
	GArray *captures; /* struct capture_file */
	bool keeps_history;
	struct snapshot *last; /* once the source has ended */
};

/* It borrows both. */
struct recorder *recorder_new(struct source *inner, const struct options *options);
void recorder_free(struct recorder *recorder);
DEFINE_AUTO(struct recorder, recorder_free)

/* Whether the output at this path is written as the run goes. */
bool recorder_writes(const char *path);

/* Closes the captures. False, after a notice, if one lacks the last snapshot. */
bool recorder_finish(struct recorder *recorder);
