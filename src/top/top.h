/* top/top.h: the full-screen view. */
#pragma once
#include "snapshot/source.h"
#include "top/options.h"

/* Whether top_run will take over the terminal, rather than print plain snapshots. */
bool top_has_terminal(void);

#define TOP_WENT_BACK 1 /* to the list of the host's processes */

/* Shows the source until the user quits or `quit_fd` is readable; when the source ends, its last
 * state stays on screen. Without a terminal it prints a text report at each interval, and a last
 * one when the source ends or `quit_fd` is readable. It never stops the source.
 * Returns 0, TOP_WENT_BACK or a negative errno. */
int top_run(struct source *source, const struct top_options *options, struct error *err);
