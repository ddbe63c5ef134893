#include "report/ranking.h"

#include "snapshot/leaks.h"

static int compare_ranks(const void *left, const void *right)
{
	const struct rank *a = left, *b = right;

	for (size_t i = 0; i < G_N_ELEMENTS(a->by); i++) {
		if (a->by[i] != b->by[i])
			return a->by[i] > b->by[i] ? -1 : 1;
	}
	return COMPARE(a->index, b->index);
}

GArray *ranks_sort(GArray *ranks)
{
	g_array_sort(ranks, compare_ranks);
	return ranks;
}

GArray *ranks_new(guint count)
{
	return g_array_sized_new(FALSE, FALSE, sizeof(struct rank), count);
}

GArray *rank_stacks(const struct process_snapshot *process, enum metric metric)
{
	GArray *ranks = ranks_new(process->stacks->len);

	for (guint i = 0; i < process->stacks->len; i++) {
		const struct stack_stats *stack = process_stack(process, i);
		struct rank rank = { { metric_of_stack(metric, stack), stack->usage.live_bytes,
				       stack->usage.alloc_bytes },
				     i };
		g_array_append_val(ranks, rank);
	}
	return ranks_sort(ranks);
}

GArray *rank_leaks(const struct process_snapshot *process)
{
	GArray *ranks = ranks_new(0);

	for (guint i = 0; i < process->stacks->len; i++) {
		const struct stack_leaks *leaks =
			process_stack_leaks(process, process_stack(process, i));
		struct rank rank = { { leaked_bytes(&leaks->leaked), leaked_blocks(&leaks->leaked),
				       leaks->reachable_bytes },
				     i };
		if (rank.by[1] || leaks->reachable_blocks || leaks->suppressed_blocks)
			g_array_append_val(ranks, rank);
	}
	return ranks_sort(ranks);
}

GArray *rank_mappings(const struct process_snapshot *process, enum metric metric)
{
	GArray *ranks = ranks_new(process->mappings->len);

	for (guint i = 0; i < process->mappings->len; i++) {
		const struct mapping_stats *mapping = process_mapping(process, i);
		struct rank rank = { { metric == METRIC_GROWTH ? trend_growth(mapping->trend) : 0,
				       mapping->live_bytes, mapping->count },
				     i };
		g_array_append_val(ranks, rank);
	}
	return ranks_sort(ranks);
}

GArray *rank_functions(const GArray *function_totals, enum metric metric, bool by_total)
{
	GArray *ranks = ranks_new(function_totals->len);

	for (guint i = 0; i < function_totals->len; i++) {
		const struct function_totals *function =
			&g_array_index(function_totals, struct function_totals, i);
		int64_t own = metric_of_tally(metric, &function->own);
		int64_t total = metric_of_tally(metric, &function->total);
		struct rank rank = { { by_total ? total : own, by_total ? own : total,
				       function->own.usage.alloc_bytes },
				     i };
		g_array_append_val(ranks, rank);
	}
	return ranks_sort(ranks);
}

GArray *rank_processes(const struct snapshot *snapshot, enum metric metric)
{
	GArray *ranks = ranks_new(snapshot->processes->len);

	for (guint i = 0; i < snapshot->processes->len; i++) {
		const struct process_snapshot *process = snapshot->processes->pdata[i];
		const struct usage *totals = &process->totals;
		int64_t rate = metric == METRIC_GROWTH ? process_growth_bytes_per_hour(process) : 0;
		struct rank rank = { { metric_of(metric, totals, rate), totals->live_bytes,
				       totals->alloc_bytes },
				     i };
		g_array_append_val(ranks, rank);
	}
	return ranks_sort(ranks);
}

GArray *rank_by_interest(const struct snapshot *snapshot, enum metric metric)
{
	GArray *ranks = rank_processes(snapshot, metric);

	for (guint i = 0; i < ranks->len; i++) {
		struct rank *rank = &g_array_index(ranks, struct rank, i);
		const struct process_snapshot *process = snapshot_process(snapshot, rank->index);
		*rank = (struct rank){ { process->end.reason == END_OOM
						 ? INT64_MAX
						 : process_leaked_bytes(process),
					 process_growth_bytes_per_hour(process), -(int64_t)i },
				       rank->index };
	}
	return ranks_sort(ranks);
}
