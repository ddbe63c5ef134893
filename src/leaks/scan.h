/* leaks/scan.h: finds every pointer to a tracked block, in one pass over a stopped process.
 * Any aligned word that points into a block counts. Contents are neither kept nor shown. */
#pragma once
#include "base/error.h"
#include "leaks/footprint.h"
#include "leaks/graph.h"

struct scan {
	const GArray *threads;	 /* struct held_thread: all of them, held by the calling thread */
	struct block_list *list; /* gives up its blocks, and adds to `left_out` */
	const struct footprint *footprint; /* NULL unless every block is listed */
	bool glibc;			   /* is the allocator in use */
	uint64_t max_memory_bytes;	   /* for the graph */

	int64_t read_bytes;
};

int scan_run(struct scan *scan, struct error *err, struct graph *out);
