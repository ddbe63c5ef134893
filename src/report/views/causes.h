/* report/views/causes.h: the growing stacks of a process, with those of one cause put together. */
#pragma once
#include "report/views/cause.h"

#define MAX_CAUSES_NAMED 3
#define NOTABLE_SHARE_OF_PEAK 0.05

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
