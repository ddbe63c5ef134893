/* top/top.h: the full-screen view. */
#pragma once
#include "report/formats/format_table.h"
#include "snapshot/source.h"

struct top_options {
	struct report_options report; /* the first sort and view; `limit` is for plain snapshots */
	uint64_t interval_ns;
	int quit_fd; /* becomes readable when heapwatch is told to quit; never read here */

	/* Writes a snapshot in the format that the path's ending names. The options are the user's
	 * present sort and view. It is called on a thread of its own, one call at a time. */
	int (*save)(const char *path, const struct snapshot *snapshot,
		    const struct report_options *options, void *context, struct error *err);
	void *save_context;
};

/* Whether top_run will take over the terminal, rather than print plain snapshots. */
bool top_has_terminal(void);

/* Shows the source until the user quits or `quit_fd` is readable; when the source ends, its last
 * state stays on screen. Without a terminal it prints a text report at each interval, and a last
 * one when the source ends or `quit_fd` is readable. It never stops the source. */
int top_run(struct source *source, const struct top_options *options, struct error *err);
