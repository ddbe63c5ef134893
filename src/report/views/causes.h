/* report/views/causes.h: the growing stacks of a process, with those of one cause put together. */
#pragma once
#include "report/text/labels.h"

#define MAX_CAUSES_NAMED 3
#define NOTABLE_SHARE_OF_PEAK 0.05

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

GArray *causes_new(void); /* empty; it releases the rows of what is put in it */

/* struct cause, the fastest first. After an exit, stacks that were freed count only if they were a
 * notable part of the peak. In a difference, only those count that have gained. */
GArray *causes_find(const struct process_snapshot *process, struct labeler *labeler);

/* What to do about a cause in a garbage collector's heap, as a clause; NULL if it is in none. */
const char *collected_heap_advice(const struct process_snapshot *process, struct labeler *labeler,
				  const struct cause *cause);

/* The view that has the rows of that kind. */
enum view cause_view(enum cause_kind kind);

/* The part of memory_growth_rate that the causes do not explain. 0 where stacks are hidden or are
 * changes. */
int64_t causes_leave_unexplained(const GArray *causes, const struct process_snapshot *process);

/* Whether a look shows that most of the growth is memory which the allocator keeps free. */
bool growth_is_kept_free(const struct process_snapshot *process);

/* Whether the program exited with at most half of what the stack, or the process, held at the peak.
 * Verdicts leave out that cleaning up, so a stack can be growing and hold nothing. */
bool was_given_back(const struct process_snapshot *process, const struct usage *usage);

/* In a program that runs to its end, hundreds of stacks grow for a phase and are then freed. */
bool grew_for_a_phase(const struct process_snapshot *process, const struct stack_stats *stack);
