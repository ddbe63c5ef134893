/* report/options.h: what the user asks of a report. */
#pragma once
#include <stdio.h>

#include "base/error.h"
#include "snapshot/snapshot.h"

/* What stacks are sorted by: growth, and each figure of struct usage that has a sort key, in the
 * order shown. One that is added there takes the next number, and needs no name here. */
enum metric {
	METRIC_LIVE,
	METRIC_PEAK,
	METRIC_ALLOCS,
	METRIC_ALLOCATED,
	METRIC_TEMPORARY,
	METRIC_GROWTH,
};

/* Each has a row in report/views/view_table.c. */
enum view {
	VIEW_STACKS,
	VIEW_FUNCTIONS,
	VIEW_TREE,
	VIEW_THREADS,
	VIEW_SIZES,
	VIEW_MAPPINGS,
	VIEW_PROCESSES,
	VIEW_LEAKS,
	VIEW_MEMORY,
	VIEW_TYPES,
	VIEW_HOLDERS,
	VIEW_TOUCHES,
	VIEW_COUNT,
};

struct report_options {
	enum metric sort;
	enum view view;
	bool prefers_leaks; /* in text, that view for a process that was scanned */
	size_t limit;	    /* rows in text; 0 for all */
	bool color;
	bool shows_peeks;    /* in text that is printed; never in a file */
	bool is_scrape;	     /* one of a series, each of which has the totals so far */
	bool full_stacks;    /* fold no wrappers */
	GRegex *skip_frames; /* more wrappers, or NULL */

	/* The files that a report is made from, and that of --base, as they were typed; or NULL. */
	const char *input_names;
	const char *base_name;

	/* struct snapshot *: earlier moments of the same run, oldest first, under the same filter.
	 * There are a few dozen at most, and they include the fullest one that was seen. A node's
	 * index means the same in all, and snapshot_counterpart pairs their processes. It is NULL
	 * or empty for a difference, a short run, or a format that does not ask for it. */
	const GPtrArray *history;
};

/* Errors of the stream are left for the caller to find with ferror. */
typedef int report_writer(FILE *out, const struct snapshot *snapshot,
			  const struct report_options *options, struct error *err);

/* const struct process_snapshot *: one process in options->history, and last in the snapshot. */
GPtrArray *report_moments(const struct snapshot *snapshot, size_t index,
			  const struct report_options *options);
