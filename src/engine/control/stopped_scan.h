/* engine/control/stopped_scan.h: one walk and one search of a stopped target, which serve both the
 * judging of its tracked blocks and a look. It does as much as its memory allows. */
#pragma once
#include "leaks/reach.h"
#include "leaks/scan.h"
#include "look/stopped_look.h"

#define NO_MEMORY_TO_JUDGE                                                                         \
	"the whole heap's blocks and pointers need more memory; raise --max-memory"

/* Start with one of zeros, and fill in the first part of `nodes`. */
struct stopped_scan {
	struct nodes nodes;
	struct memory_view *memory;
	struct inspection *inspection; /* NULL unless the graph serves for a look */
	const char *no_look_cause;     /* why a look that was wanted has none, as a clause */
	struct scan scan;
	struct graph graph;
};

/* What is left of a look's memory beside the list of tracked blocks. */
uint64_t stopped_scan_look_bytes(const struct look_options *look);

/* Reads no file. `threads` has struct held_thread. `look` is NULL if none is wanted, and
 * its memory is a part of `max_bytes`. */
int stopped_scan_run(struct stopped_scan *stopped, const GArray *threads, uint64_t max_bytes,
		     const struct look_options *look, struct error *err);

/* After the stop, since it reads files. As scan_finish and reach_new. */
struct reach *stopped_scan_reach(struct stopped_scan *stopped, GArray *code, uint64_t born_by_ns);

/* After that. Takes all that a look needs, and the list of tracked blocks; or returns NULL. */
struct stopped_look *stopped_scan_take_look(struct stopped_scan *stopped);

void stopped_scan_clear(struct stopped_scan *stopped);
