#include "report/ranking.h"
#include "report/text/amounts.h"
#include "report/text/styled.h"
#include "report/views/search.h"
#include "report/views/stack_text.h"

static void build(struct listing *listing)
{
	enum metric sort = listing->request.options.sort;
	g_autoptr(GArray) ranks = rank_stacks(listing->process, sort);
	AUTO(stack_matcher_free) struct stack_matcher *matcher = search_stacks(listing);

	listing->total_count = ranks->len;
	for (guint i = 0; i < ranks->len; i++) {
		const struct rank *rank = rank_at(ranks, i);
		const struct stack_stats *stack = process_stack(listing->process, rank->index);
		struct row row = {
			.key = stack_key(stack->node, stack->end),
			.index = rank->index,
			.number = i + 1,
			.idle = !rank->by[0] && !(sort == METRIC_GROWTH && stack->usage.live_bytes),
		};
		if (search_matches_stack(matcher, stack->node))
			g_array_append_val(listing->rows, row);
	}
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
	switch (sort) {
	case METRIC_LIVE:
	case METRIC_GROWTH:
		add_metric(cells, listing, stack, METRIC_LIVE);
		cells_add(cells, "BLOCKS", 0, 7, "%s",
			  amount_count(listing->process, usage->live_blocks).text);
		break;
	case METRIC_PEAK:
		add_metric(cells, listing, stack, METRIC_PEAK);
		add_metric(cells, listing, stack, METRIC_LIVE);
		break;
	case METRIC_TEMPORARY:
		add_metric(cells, listing, stack, METRIC_TEMPORARY);
		add_metric(cells, listing, stack, METRIC_ALLOCS);
		break;
	case METRIC_ALLOCS:
	case METRIC_ALLOCATED:
		add_metric(cells, listing, stack, METRIC_ALLOCS);
		add_metric(cells, listing, stack, METRIC_ALLOCATED);
		break;
	}
	if (!listing->process->is_difference)
		cells_add(cells, "FREED", 0, 0, "%s",
			  amount_share(usage->frees, usage->allocs).text);
	cells_add(cells, "TREND",
		  CELL_LEFT | (sort == METRIC_GROWTH ? CELL_SORTED : CELL_ESSENTIAL), 0, "%s",
		  amount_trend(stack->trend).text);
}

static uint32_t stack(const struct listing *listing, const struct row *row, enum stack_end *end)
{
	*end = process_stack(listing->process, row->index)->end;
	return process_stack(listing->process, row->index)->node;
}

const struct listing_view stacks_view = {
	.noun = "stacks",
	.heading = "WHERE",
	.build = build,
	.cells = cells,
	.title = stack_row_title,
	.stack = stack,
};
