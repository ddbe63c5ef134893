/* leaks/scan.h: finds every pointer to the blocks of a table, in one pass over a process or a core.
 * Any word that points into a block counts. Contents are neither kept nor shown. */
#pragma once
#include "base/error.h"
#include "leaks/graph.h"
#include "leaks/nodes.h"

struct scan {
	struct memory_view *memory;
	struct block_table *blocks; /* indexed */

	/* struct span, in address order. In the areas only blocks are read, and the unread spans,
	 * which count as roots. */
	const GArray *heap_areas;
	const GArray *unread;

	const GArray *threads;	   /* struct held_thread, all of them; NULL if it is running */
	const struct nodes *nodes; /* NULL unless some of the blocks are tracked */
	const bool *skips_type;	   /* by a block's type: its words are not read; or NULL */
	uint64_t max_memory_bytes; /* for the edges and roots */

	int64_t read_bytes;
};

void scan_prepare(void); /* does before a stop what the process need not wait for */

/* Reads no file outside /proc. Fails with -ENOMEM past the limit, and with -EIO if the view fails.
 * The graph lacks some roots until scan_finish. */
int scan_run(struct scan *scan, struct error *err, struct graph *out);

/* Adds the roots that take files to find, once the process has been let go; the view may have been
 * closed. `code` has a struct mapped_code (leaks/stacks.h) for each file, in address order. */
void scan_finish(struct scan *scan, struct graph *graph, GArray *code);
