/* cli/progress.h: one line on the terminal about work that has taken over a second.
 * Nothing shows unless stderr is a terminal. One at a time, and not under --top's screen. */
#pragma once
#include <glib.h>

#include "base/cleanup.h"

struct progress;

G_GNUC_PRINTF(1, 2) struct progress *progress_begin(const char *fmt, ...);
void progress_end(struct progress *progress); /* wipes the line */
DEFINE_AUTO(struct progress, progress_end)

/* From 0 to 1. Until it is called, the line shows only the time so far. */
void progress_set(struct progress *progress, double share);

/* The same, but the share is asked for whenever the line is drawn, on another thread. */
void progress_follow(struct progress *progress, double (*share)(void *context), void *context);
