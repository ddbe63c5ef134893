/* top/options.h: what the full-screen view starts with. */
#pragma once
#include "report/options.h"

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
