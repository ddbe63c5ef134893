/* report/views/cause.h: one reason for growth, and the stacks that show it. */
#pragma once
#include "report/text/labels.h"

enum cause_kind {
	CAUSE_BLOCKS,	/* its rows are in process->stacks */
	CAUSE_MAPPINGS, /* in process->mappings */
	CAUSE_TOUCHES,	/* in process->touches; only for growth that the others do not explain */
};

struct cause_row {
	uint32_t index; /* in the array that the cause's kind names */
	uint32_t node;
	enum stack_end end;
	int64_t bytes_per_hour;
};

struct cause {
	enum cause_kind kind;
	/* The function, file and line: of the one row's title, or of the caller that several share.
	 * It belongs to the labeler. */
	const struct label *label;
	GArray *rows;		/* struct cause_row, the fastest first; at least one */
	int64_t bytes_per_hour; /* their sum */
	uint32_t holder;	/* in the process's look, or NO_HOLDER */
	bool is_freed;		/* as the program ended */
	bool has_more;		/* stacks under its line that have no verdict yet, and hold much */
	const char *heap; /* the collected heap that several rows map, which names them; or NULL */
};

static inline const struct cause *cause_at(const GArray *causes, size_t position)
{
	return &g_array_index(causes, struct cause, position);
}

static inline const struct cause_row *cause_row(const struct cause *cause, size_t position)
{
	return &g_array_index(cause->rows, struct cause_row, position);
}

GArray *causes_new(void);	  /* empty; it releases the rows of what is put in it */
void causes_sort(GArray *causes); /* the fastest first */

void cause_move(GArray *to, struct cause *cause); /* leaves it without rows */

/* `cause` is the faster, so its holder stays, if it has one. */
void cause_absorb(struct cause *cause, const struct cause *other);
