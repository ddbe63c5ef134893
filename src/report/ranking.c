#include "report/ranking.h"

#include "report/look_facts.h"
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

void ranks_add(GArray *ranks, uint32_t index, int64_t first, int64_t second, int64_t third)
{
	g_array_append_vals(ranks, &(struct rank){ { first, second, third }, index }, 1);
}

void ranks_add_stack(GArray *ranks, uint32_t index, enum metric metric,
		     const struct stack_stats *stack)
{
	ranks_add(ranks, index, metric_of_stack(metric, stack), stack->usage.live_bytes,
		  stack->usage.alloc_bytes);
}

GArray *rank_stacks(const struct process_snapshot *process, enum metric metric)
{
	GArray *ranks = ranks_new(process->stacks->len);

	for (guint i = 0; i < process->stacks->len; i++)
		ranks_add_stack(ranks, i, metric, process_stack(process, i));
	return ranks_sort(ranks);
}

GArray *rank_leaks(const struct process_snapshot *process)
{
	GArray *ranks = ranks_new(0);

	for (guint i = 0; i < process->stacks->len; i++) {
		const struct stack_leaks *leaks =
			process_stack_leaks(process, process_stack(process, i));
		int64_t blocks = leaked_blocks(&leaks->leaked);
		if (blocks || leaks->reachable_blocks || leaks->suppressed_blocks)
			ranks_add(ranks, i, leaked_bytes(&leaks->leaked), blocks,
				  leaks->reachable_bytes);
	}
	return ranks_sort(ranks);
}

GArray *rank_mappings(const struct process_snapshot *process, enum metric metric)
{
	GArray *ranks = ranks_new(process->mappings->len);

	for (guint i = 0; i < process->mappings->len; i++) {
		const struct mapping_stats *mapping = process_mapping(process, i);
		int64_t rate = metric == METRIC_GROWTH ? mapping_growth(mapping) : 0;
		ranks_add(ranks, i, rate, mapping->live_bytes, mapping->count);
	}
	return ranks_sort(ranks);
}

GArray *rank_touches(const struct process_snapshot *process, enum metric metric)
{
	GArray *ranks = ranks_new(process->touches->len);

	for (guint i = 0; i < process->touches->len; i++) {
		const struct touch_stats *touch = process_touch(process, i);
		int64_t first = metric == METRIC_GROWTH	     ? trend_growth(touch->trend)
				: metric == METRIC_ALLOCATED ? touch->touched_bytes
							     : 0;
		ranks_add(ranks, i, first, touch->resident_bytes, touch->touched_bytes);
	}
	return ranks_sort(ranks);
}

GArray *rank_functions(const GArray *function_totals, enum metric metric, bool by_total)
{
	GArray *ranks = ranks_new(function_totals->len);

	FOR_EACH(const struct function_totals, function, function_totals) {
		int64_t own = metric_of_tally(metric, &function->own);
		int64_t total = metric_of_tally(metric, &function->total);
		ranks_add(ranks, ranks->len, by_total ? total : own, by_total ? own : total,
			  function->own.usage.alloc_bytes);
	}
	return ranks_sort(ranks);
}

GArray *rank_processes(const struct snapshot *snapshot, enum metric metric)
{
	GArray *ranks = ranks_new(snapshot->processes->len);

	FOR_EACH_POINTER(const struct process_snapshot, process, snapshot->processes) {
		const struct usage *totals = &process->totals;
		int64_t rate = metric == METRIC_GROWTH ? growth_shown_for(process) : 0;
		bool has_only_look = is_look_alone(process) && process->look;
		ranks_add(ranks, ranks->len, metric_of(metric, totals, rate), totals->live_bytes,
			  has_only_look ? process->look->rss_bytes : totals->alloc_bytes);
	}
	return ranks_sort(ranks);
}

GArray *rank_by_interest(const struct snapshot *snapshot, enum metric metric)
{
	GArray *ranks = rank_processes(snapshot, metric);

	for (guint i = 0; i < ranks->len; i++) {
		struct rank *rank = &g_array_index(ranks, struct rank, i);
		const struct process_snapshot *process = snapshot_process(snapshot, rank->index);
		bool is_oom = process->end.reason == END_OOM;
		rank->by[0] = is_oom ? INT64_MAX : process_leaked_bytes(process);
		rank->by[1] = growth_shown_for(process);
		rank->by[2] = -(int64_t)i;
	}
	return ranks_sort(ranks);
}
