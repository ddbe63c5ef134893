/* leaks/scan.h: finds every pointer to a tracked block, in one pass over a stopped process.
 * Any word that points into a block counts. Contents are neither kept nor shown. */
#pragma once
#include "base/error.h"
#include "leaks/footprint.h"
#include "leaks/graph.h"

struct scan {
	const GArray *threads;	 /* struct held_thread: all of them, held by the calling thread */
	struct block_list *list; /* gives up its blocks, and adds to `left_out` */
	const struct footprint *footprint; /* NULL unless every block is listed */
	bool glibc;			   /* is the allocator in use */
	bool never_frees;		   /* the allocator has no such function */
	uint64_t max_memory_bytes;	   /* for the graph */

	int64_t read_bytes;
};

void scan_prepare(void); /* does before the stop what the process need not wait for */

/* Reads no file outside /proc. The graph lacks some roots until scan_finish. */
int scan_run(struct scan *scan, struct error *err, struct graph *out);

/* Adds the roots that take files to find, once the process has been let go. `code` has a struct
 * mapped_code for each of its files, in address order. Returns the further bytes read. */
int64_t scan_finish(struct graph *graph, GArray *code);
