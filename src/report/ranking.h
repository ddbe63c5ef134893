/* report/ranking.h: the order that every format and view lists things in. */
#pragma once
#include "report/metric.h"
#include "snapshot/functions.h"

struct rank {
	int64_t by[3];	/* highest first; the later ones break ties */
	uint32_t index; /* in the array that was ranked; lowest first among equals */
};

GArray *ranks_new(guint count);	   /* empty, with room for so many */
GArray *ranks_sort(GArray *ranks); /* in place */
void ranks_add(GArray *ranks, uint32_t index, int64_t first, int64_t second, int64_t third);
void ranks_add_stack(GArray *ranks, uint32_t index, enum metric metric,
		     const struct stack_stats *stack);

static inline const struct rank *rank_at(const GArray *ranks, size_t position)
{
	return &g_array_index(ranks, struct rank, position);
}

/* Each returns a sorted struct rank for every element. By growth, whatever is `growing` comes
 * before the rest, however fast a cache may be replacing its entries. */
GArray *rank_stacks(const struct process_snapshot *process, enum metric metric);
GArray *rank_leaks(const struct process_snapshot *process); /* stacks with blocks at the scan */
GArray *rank_mappings(const struct process_snapshot *process, enum metric metric);
GArray *rank_touches(const struct process_snapshot *process, enum metric metric);
GArray *rank_functions(const GArray *function_totals, enum metric metric, bool by_total);
GArray *rank_processes(const struct snapshot *snapshot, enum metric metric);

/* Processes: those killed for lack of memory, leaking ones, growing ones, then by the metric. */
GArray *rank_by_interest(const struct snapshot *snapshot, enum metric metric);
