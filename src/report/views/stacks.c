#include "report/ranking.h"
#include "report/text/amounts.h"
#include "report/text/styled.h"
#include "report/views/search.h"
#include "report/views/stack_text.h"

static struct row row_of(const struct listing *listing, const struct rank *rank)
{
	const struct stack_stats *stack = process_stack(listing->process, rank->index);
	bool is_growth = listing->request.options.sort == METRIC_GROWTH;
	bool idle = !rank->by[0] && !(is_growth && stack->usage.live_bytes);
	return (struct row){ .node = stack->node, .end = stack->end, .idle = idle };
}

static void build(struct listing *listing)
{
	search_add_stack_rows(listing, rank_stacks(listing->process, listing->request.options.sort),
			      row_of);
}

static void add_metric(struct cells *cells, const struct listing *listing,
		       const struct stack_stats *stack, enum metric metric)
{
	const struct process_snapshot *process = listing->process;
	struct units_text error =
		amount_share(stack->live_bytes_error, ABS(stack->usage.live_bytes));

	cells_add_metric(cells, listing, process, metric, metric_of_stack(metric, stack));
	if (metric == METRIC_LIVE && coverage_is_sampled(&process->coverage))
		cells_add(cells, "ERROR", CELL_ESSENTIAL, 0, DIM "%s%s" PLAIN,
			  g_ascii_isdigit(*error.text) ? "+-" : "", error.text);
}

static void cells(const struct listing *listing, const struct row *row, struct cells *cells)
{
	const struct stack_stats *stack = process_stack(listing->process, row->index);
	const struct usage *usage = &stack->usage;
	enum metric sort = listing->request.options.sort;

	cells_add(cells, "#", CELL_ESSENTIAL, 0, "%u", row->number);
	if (sort == METRIC_LIVE || sort == METRIC_GROWTH) {
		add_metric(cells, listing, stack, METRIC_LIVE);
		cells_add(cells, "BLOCKS", 0, 7, "%s",
			  amount_count(listing->process, usage->live_blocks).text);
	} else if (sort == METRIC_ALLOCS || sort == METRIC_ALLOCATED) {
		add_metric(cells, listing, stack, METRIC_ALLOCS);
		add_metric(cells, listing, stack, METRIC_ALLOCATED);
	} else {
		add_metric(cells, listing, stack, sort);
		add_metric(cells, listing, stack,
			   metric_figure(sort)->unit == UNIT_COUNT ? METRIC_ALLOCS : METRIC_LIVE);
	}
	if (!listing->process->is_difference)
		cells_add(cells, "FREED", 0, 0, "%s",
			  amount_share(usage->frees, usage->allocs).text);
	cells_add(cells, "TREND",
		  CELL_LEFT | (sort == METRIC_GROWTH ? CELL_SORTED : CELL_ESSENTIAL), 0, "%s",
		  amount_trend(stack->trend).text);
}

const struct listing_view stacks_view = {
	.noun = "stacks",
	.heading = "WHERE",
	.has_stacks = true,
	.build = build,
	.cells = cells,
	.title = stack_title,
};
