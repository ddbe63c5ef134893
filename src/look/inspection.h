/* look/inspection.h: what a look reads, in steps, for a caller that may stop the process around
 * some. */
#pragma once
#include "leaks/graph.h"
#include "look/account.h"
#include "look/look_options.h"
#include "look/peeks.h"
#include "look/tally.h"

/* With one pointer to it. Each further pointer takes twice its size in a graph. */
#define INSPECTION_BYTES_PER_BLOCK 40

struct inspection {
	struct memory_view *memory;
	struct look_options options; /* `tracked` may be set until the conclusion */

	/* What a walk finds, and a scan for pointers needs. */
	GArray *heap_areas; /* struct span */
	GArray *unread;	    /* likewise */
	bool has_table;	    /* false if it would pass the limit on memory */
	struct block_table table;
	struct amount total;

	/* The rest are only for look/. */
	uint64_t began_ns;
	struct page_account account;
	struct debug_search debug;
	struct symbol_memory symbols;
	GArray *files;
	struct typer *typer;
	struct amount *by_type;
	struct peek_samples *samples; /* by type, if there are to be peeks */
	GArray *stacks;		      /* struct span */
	GArray *pool_areas;	      /* struct span: pymalloc's, in address order */
	int64_t changed_bytes;	      /* of pages, during the walk */
	bool is_cut_short;	      /* the process went during the walk */
};

/* It borrows the view. */
struct inspection *inspection_new(struct memory_view *memory, const struct look_options *options);
void inspection_free(struct inspection *inspection);
DEFINE_AUTO(struct inspection, inspection_free)

/* Opens the process's files, so not during a stop. If that is before the walk, blocks get their
 * types as they are found, which saves a pass and needs no table. Returns struct loaded_file. */
GArray *inspection_open_files(struct inspection *inspection);

/* Reads no file, unless they have been opened. `threads` is as for a scan. A table has its index.
 */
void inspection_walk(struct inspection *inspection, const GArray *threads);

bool inspection_has_room(const struct look_options *options, int64_t blocks); /* for a table */

/* What a scan may take for its graph. */
uint64_t inspection_spare_bytes(const struct inspection *inspection);

/* Gives the table's blocks their best types. It reads files. If the process goes meanwhile, the
 * table is given up, and the types from the walk stand. */
void inspection_refine_types(struct inspection *inspection);

/* What came of the scan. */
struct inspection_end {
	uint32_t pid;
	struct graph *graph; /* of the table's blocks, with all its roots; or NULL */
	bool was_still;
};
