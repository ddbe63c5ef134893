/* engine/control/stopped_scan.h: one walk and one search of a stopped target, which serve both the
 * judging of its tracked blocks and a look. It does as much as its memory allows. */
#pragma once
#include "leaks/reach.h"
#include "leaks/scan.h"
#include "look/inspection.h"

/* Start with one of zeros, and fill in the first part of `nodes`. */
struct stopped_scan {
	struct nodes nodes;
	struct memory_view *memory;
	struct inspection *inspection; /* NULL unless the graph serves for a look */
	struct scan scan;
	struct graph graph;
};

/* Reads no file. `threads` has struct held_thread. `look` is NULL if none is wanted. */
int stopped_scan_run(struct stopped_scan *stopped, const GArray *threads, uint64_t max_bytes,
		     const struct look_options *look, struct error *err);

/* These two follow the stop, in this order, and read files. The first is as scan_finish and
 * reach_new, and the second may give NULL. */
struct reach *stopped_scan_reach(struct stopped_scan *stopped, GArray *code, uint64_t born_by_ns);
struct look *stopped_scan_look(struct stopped_scan *stopped, uint32_t pid);

void stopped_scan_clear(struct stopped_scan *stopped);
