/* report/views/listing.h: one view of a snapshot as rows, for the text report and the full screen.
 *
 * Building a listing does all the sorting and adding up. Rows are put into words only when shown,
 * which is quick however many there are. A listing belongs to one thread at a time. */
#pragma once
#include "report/metric.h"
#include "report/views/joined_stacks.h"

#define MAX_CELLS 10

struct listing_request {
	struct report_options options;
	size_t process;	    /* index in the snapshot */
	const char *search; /* or NULL. Part of a name, in either case; in quotes, a whole one */
	bool by_total;	    /* functions: rank by total, not by their own share */
	bool hides_empty; /* stacks, by live bytes or growth: no rows of 0 B, unless searched for */
	bool joins_stacks;  /* see report/views/joined_stacks.h; not in a search */
	GHashTable *opened; /* tree: row key -> whether it is open. NULL keeps to options.limit. */
};

enum row_fold {
	ROW_LEAF,
	ROW_CLOSED,
	ROW_OPEN,
};

struct row {
	uint64_t key;	 /* the same for the same thing in every snapshot of a run */
	uint32_t index;	 /* in the view's own array */
	uint32_t number; /* its rank, from 1, whatever the search */
	uint32_t depth;	 /* in the tree */
	uint32_t node;	 /* in a view that has stacks: the innermost */
	enum stack_end end;
	enum row_fold fold;
	bool idle;     /* has none of the metric */
	bool is_named; /* by a finding, so the text report shows it however low it ranks */
};

struct listing {
	struct snapshot *snapshot;
	const struct process_snapshot *process;
	struct listing_request request;
	const struct listing_view *view;
	struct labeler *labeler;
	GArray *rows;		      /* struct row */
	struct joined_stacks *joined; /* or NULL */
	size_t total_count;	      /* of the things that could be rows */
	int64_t whole;		      /* functions: the metric, over all stacks */
	void *data;		      /* the view's */
};

/* Keeps a reference to the snapshot, which must have the process, and copies the request. */
struct listing *listing_new(const struct listing_view *view, const struct snapshot *snapshot,
			    const struct listing_request *request);
void listing_free(struct listing *listing); /* accepts NULL */
DEFINE_AUTO(struct listing, listing_free)

static inline const struct row *listing_row(const struct listing *listing, size_t position)
{
	return &g_array_index(listing->rows, struct row, position);
}

static inline bool listing_is(const struct listing *listing, enum view view)
{
	return listing->request.options.view == view;
}

/* The row with that key, or that adds up the stack with it; or NULL. */
const struct row *listing_find(const struct listing *listing, uint64_t key);

uint32_t listing_stacks_in_row(const struct listing *listing, const struct row *row);

/* Why there are no rows, as a sentence. */
const char *listing_why_empty(const struct listing *listing);

/* Which columns fit, and how wide they are. */
struct column_layout {
	int width;
	int cell_widths[MAX_CELLS]; /* 0 for one that is left out */
};

/* Start from a layout with only its width, fit each row to be shown, then finish it. */
void layout_fit(struct column_layout *layout, const struct listing *listing, const struct row *row);
void layout_finish(struct column_layout *layout, const struct listing *listing);

/* Styled lines. These and layout_finish need a listing that has rows. */
char *listing_heading(const struct listing *listing, const struct column_layout *layout);
char *listing_line(const struct listing *listing, const struct column_layout *layout,
		   const struct row *row);

/* What a view provides: one file for each. */

enum cell_flags {
	CELL_LEFT = 1,
	CELL_ESSENTIAL = 2, /* stays however narrow the screen */
	CELL_SORTED = 4 | CELL_ESSENTIAL,
};

struct cells {
	int count;
	struct listing_cell {
		char heading[40];
		int flags;
		int min_width; /* keeps columns still as figures change */
		char text[96];
	} at[MAX_CELLS];
};

struct listing_view {
	const char *noun;    /* what its rows are */
	const char *heading; /* of the last column, which takes the width that is left */
	bool is_whole;	     /* options.limit does not cut its rows off */
	bool has_stacks;     /* each row is one */
	bool has_peeks;	     /* see report/views/types.h */
	bool is_of_look;
	bool is_tree;
	void (*build)(struct listing *listing);
	void (*release)(void *data);
	void (*cells)(const struct listing *listing, const struct row *row, struct cells *cells);
	char *(*title)(const struct listing *listing, const struct row *row, int width);
	/* The rest may be NULL. A sentence, if the view has a reason of its own for no rows. */
	const char *(*why_empty)(const struct listing *listing);
	/* In place of `heading`, if the title has columns of its own. */
	char *(*title_heading)(const struct listing *listing, int width);
	/* Adds all that is known of a row that is no stack. */
	void (*details)(GPtrArray *lines, const struct listing *listing, const struct row *row,
			int width);
	/* The function that a row stands for. */
	const struct label *(*function)(const struct listing *listing, const struct row *row);
};

/* Ranks the rows of an array of struct stack_stats, joining stacks if the request says so. */
GArray *listing_rank_joined(struct listing *listing, const GArray *stacks, enum metric metric);

void cells_add(struct cells *cells, const char *heading, int flags, int min_width, const char *fmt,
	       ...) __attribute__((format(printf, 5, 6)));

/* A column of the metric, marked if it is the one that the listing is sorted by. */
void cells_add_metric(struct cells *cells, const struct listing *listing,
		      const struct process_snapshot *process, enum metric metric, int64_t value);
