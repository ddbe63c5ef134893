/* snapshot/source.h: where snapshots come from: a live run, or a file. A provider embeds one. */
#pragma once
#include <poll.h>

#include "base/error.h"
#include "snapshot/snapshot.h"

enum source_command {
	SOURCE_STOP,	   /* stop watching; snapshots then stay as they were at that moment */
	SOURCE_SCAN_LEAKS, /* later snapshots have the result, if the source can scan */
};

struct source {
	/* The present state. It may take long, as new frames get their names here, so a view that
	 * must stay responsive calls it on another thread. One call at a time. */
	int (*snapshot)(struct source *source, struct error *err, struct snapshot **out);

	/* Any thread may call it, at any time. */
	void (*command)(struct source *source, enum source_command command);

	/* Becomes readable, and stays so, once no later snapshot can differ. Never read it. */
	int ended_fd;

	/* The snapshots before one of its own, oldest first, for the caller to release; or NULL.
	 * Any thread may call it. A source that keeps none leaves it out. */
	GPtrArray *(*history)(struct source *source, const struct snapshot *snapshot);
};

/* Waits that long for the end, or for ever with -1. A signal may cut the wait short. */
static inline bool source_has_ended(const struct source *source, int timeout_ms)
{
	return poll(&(struct pollfd){ source->ended_fd, POLLIN, 0 }, 1, timeout_ms) > 0;
}
