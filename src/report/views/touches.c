#include "report/views/touches.h"

#include "report/ranking.h"
#include "report/text/amounts.h"
#include "report/views/search.h"
#include "report/views/stack_text.h"

/* To be joined and ranked as stacks of blocks are. */
static struct stack_stats as_stack(const struct touch_stats *touch)
{
	return (struct stack_stats){ .node = touch->node,
				     .end = touch->end,
				     .usage = { .live_bytes = touch->resident_bytes,
						.alloc_bytes = touch->touched_bytes },
				     .trend = touch->trend };
}

struct touch_stats touches_figures_at(const struct listing *listing, uint32_t index)
{
	const struct joined_row *joined = joined_row_of(listing->joined, index);
	if (!joined)
		return *process_touch(listing->process, index);

	const struct stack_stats *sum = &joined->sum;
	return (struct touch_stats){ sum->node, sum->end, sum->usage.live_bytes,
				     sum->usage.alloc_bytes, sum->trend };
}

static struct row row_of(const struct listing *listing, const struct rank *rank)
{
	struct touch_stats each = touches_figures_at(listing, rank->index);
	return (struct row){ .node = each.node, .end = each.end, .idle = !each.resident_bytes };
}

static void build(struct listing *listing)
{
	enum metric sort = listing->request.options.sort;
	g_autoptr(GArray) stacks = ARRAY_OF(struct stack_stats);

	FOR_EACH(const struct touch_stats, touch, listing->process->touches) {
		struct stack_stats stack = as_stack(touch);
		g_array_append_val(stacks, stack);
	}
	if (sort != METRIC_GROWTH && sort != METRIC_ALLOCATED)
		sort = METRIC_LIVE;
	search_add_stack_rows(listing, listing_rank_joined(listing, stacks, sort), row_of);
	listing->total_count = stacks->len;
}

static const char *why_empty(const struct listing *listing)
{
	if (!listing->process->has_touches)
		return "Page faults were not followed.";
	if (listing->process->is_difference || process_is_filtered(listing->process))
		return NULL;
	return "The program was not seen to touch a new page.";
}

static void cells(const struct listing *listing, const struct row *row, struct cells *cells)
{
	struct touch_stats figures = touches_figures_at(listing, row->index);
	const struct touch_stats *touch = &figures;
	bool by_growth = listing->request.options.sort == METRIC_GROWTH;
	bool by_total = listing->request.options.sort == METRIC_ALLOCATED;

	cells_add(cells, "#", CELL_ESSENTIAL, 0, "T%u", row->number);
	cells_add(cells, "RESIDENT", by_growth || by_total ? CELL_ESSENTIAL : CELL_SORTED, 9, "%s",
		  amount_mapped(listing->process, touch->resident_bytes).text);
	cells_add(cells, "TOUCHED", by_total ? CELL_SORTED : 0, 9, "%s",
		  amount_mapped(listing->process, touch->touched_bytes).text);
	cells_add(cells, "TREND", CELL_LEFT | (by_growth ? CELL_SORTED : CELL_ESSENTIAL), 0, "%s",
		  amount_trend(touch->trend).text);
}

const struct listing_view touches_view = {
	.noun = "touching stacks",
	.heading = "FIRST TOUCHED BY",
	.has_stacks = true,
	.build = build,
	.cells = cells,
	.title = stack_title,
	.why_empty = why_empty,
};
