/* report/formats/format_table.h: snapshots, written out in each format. */
#pragma once
#include <stdio.h>

#include "base/error.h"
#include "snapshot/snapshot.h"

enum metric {
	METRIC_LIVE,
	METRIC_PEAK,
	METRIC_ALLOCS,
	METRIC_ALLOCATED,
	METRIC_TEMPORARY,
	METRIC_GROWTH,
};
#define METRIC_COUNT (METRIC_GROWTH + 1)

enum view {
	VIEW_STACKS,
	VIEW_FUNCTIONS,
	VIEW_TREE,
	VIEW_THREADS,
	VIEW_SIZES,
	VIEW_MAPPINGS,
	VIEW_PROCESSES,
	VIEW_LEAKS,
};
#define VIEW_COUNT (VIEW_LEAKS + 1)

struct report_options {
	enum metric sort;
	enum view view;
	bool prefers_leaks; /* in text, that view for a process that was scanned */
	size_t limit;	    /* rows in text; 0 for all */
	bool color;
	bool is_scrape;	     /* one of a series, each of which has the totals so far */
	bool full_stacks;    /* fold no wrappers */
	GRegex *skip_frames; /* more wrappers, or NULL */

	/* struct snapshot *: earlier moments of the same run, oldest first, under the same filter.
	 * There are a few dozen at most, and they include the fullest one that was seen. A node's
	 * index means the same in all, and snapshot_counterpart pairs their processes. It is NULL
	 * or empty for a difference, a short run, or a format that does not ask for it. */
	const GPtrArray *history;
};

struct report_format {
	const char *name;
	const char *endings[2];
	/* Errors of the stream are left for the caller to find with ferror. */
	int (*write)(FILE *out, const struct snapshot *snapshot,
		     const struct report_options *options, struct error *err);
	bool wants_history;
	bool is_binary; /* not for a terminal, nor for a stream that notices go to */
};

/* Names and endings match in either case. An error lists those there are. */
int report_format_by_name(const char *name, struct error *err, const struct report_format **out);
int report_format_by_path(const char *path, struct error *err, const struct report_format **out);
int metric_by_name(const char *name, struct error *err, enum metric *out);
int view_by_name(const char *name, struct error *err, enum view *out);
const char *metric_name(enum metric metric);
const char *view_name(enum view view);

/* const struct process_snapshot *: one process in options->history, and last in the snapshot. */
GPtrArray *report_moments(const struct snapshot *snapshot, size_t index,
			  const struct report_options *options);

/* The few lines that are printed at each interval. */
void report_brief(FILE *out, const struct snapshot *snapshot, const struct report_options *options);
