#include "report/ranking.h"

#include "snapshot/leaks.h"

static int64_t or_zero(int64_t figure)
{
	return figure == NOT_MEASURED ? 0 : figure;
}

static int64_t metric_of(enum metric metric, const struct usage *usage, int64_t bytes_per_hour)
{
	switch (metric) {
	case METRIC_LIVE:
		return usage->live_bytes;
	case METRIC_PEAK:
		return usage->peak_bytes;
	case METRIC_ALLOCS:
		return usage->allocs;
	case METRIC_ALLOCATED:
		return usage->alloc_bytes;
	case METRIC_TEMPORARY:
		return or_zero(usage->temporary);
	case METRIC_GROWTH:
		break;
	}
	return bytes_per_hour;
}

static int64_t growth(struct trend trend)
{
	return trend.verdict == VERDICT_GROWING ? trend.bytes_per_hour : 0;
}

int64_t metric_of_stack(enum metric metric, const struct stack_stats *stack)
{
	return metric_of(metric, &stack->usage, growth(stack->trend));
}

int64_t metric_of_tally(enum metric metric, const struct tally *tally)
{
	return metric_of(metric, &tally->usage, tally->growth_bytes_per_hour);
}

static int compare_ranks(const void *left, const void *right)
{
	const struct rank *a = left, *b = right;

	for (size_t i = 0; i < G_N_ELEMENTS(a->by); i++) {
		if (a->by[i] != b->by[i])
			return a->by[i] > b->by[i] ? -1 : 1;
	}
	return (a->index > b->index) - (a->index < b->index);
}

void ranks_sort(GArray *ranks)
{
	g_array_sort(ranks, compare_ranks);
}

static GArray *ranks_new(guint count)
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
	ranks_sort(ranks);
	return ranks;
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
	ranks_sort(ranks);
	return ranks;
}

GArray *rank_mappings(const struct process_snapshot *process, enum metric metric)
{
	GArray *ranks = ranks_new(process->mappings->len);

	for (guint i = 0; i < process->mappings->len; i++) {
		const struct mapping_stats *mapping = process_mapping(process, i);
		struct rank rank = { { metric == METRIC_GROWTH ? growth(mapping->trend) : 0,
				       mapping->live_bytes, mapping->count },
				     i };
		g_array_append_val(ranks, rank);
	}
	ranks_sort(ranks);
	return ranks;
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
	ranks_sort(ranks);
	return ranks;
}

int64_t process_growth_bytes_per_hour(const struct process_snapshot *process)
{
	int64_t rate = process_tally(process).growth_bytes_per_hour;

	for (guint i = 0; i < process->mappings->len; i++)
		rate += growth(process_mapping(process, i)->trend);
	return rate;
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
	ranks_sort(ranks);
	return ranks;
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
	ranks_sort(ranks);
	return ranks;
}
