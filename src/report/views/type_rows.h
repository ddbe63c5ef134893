/* report/views/type_rows.h: a look's blocks as ranked rows, for the text and the page. */
#pragma once
#include "report/options.h"
#include "snapshot/look.h"

enum type_grouping {
	BY_TYPE,
	BY_HOLDING,
	BY_OLDER_HOLDING, /* only the blocks from before the attach */
};

struct type_row {
	struct holding sum;    /* with the holder of the largest holding; by type, its stack too */
	int64_t largest_bytes; /* of that holding */
	uint32_t holders;
	uint32_t threads;	/* of those */
	bool has_folded_holder; /* one of those stands for any number */
	uint32_t sizes;		/* above 1 if it stands for that many small types that are sizes */
	int64_t unreachable_bytes; /* or NOT_MEASURED */
};

/* struct type_row, for a process that has a look. Rows are ranked by blocks if the metric counts,
 * and else by bytes. What grows comes first for that metric, a difference and a look alone. */
GArray *type_rows_new(const struct process_snapshot *process, enum type_grouping grouping,
		      enum metric sort);

bool ranks_by_blocks(enum metric sort);
bool ranks_growth_first(const struct process_snapshot *process, enum metric sort);

/* Both are printable, at most `width` columns wide, and the caller's to free. */
char *type_row_name(const struct look *look, const struct type_row *row, int width);
char *type_row_holder(const struct look *look, const struct type_row *row, int width);
