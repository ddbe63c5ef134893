#include "report/ranking.h"
#include "report/text/amounts.h"
#include "report/views/search.h"
#include "report/views/stack_text.h"

static struct row row_of(const struct listing *listing, const struct rank *rank)
{
	const struct touch_stats *each = process_touch(listing->process, rank->index);
	return (struct row){ .node = each->node, .end = each->end, .idle = !each->resident_bytes };
}

static void build(struct listing *listing)
{
	search_add_stack_rows(
		listing, rank_touches(listing->process, listing->request.options.sort), row_of);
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
	const struct touch_stats *touch = process_touch(listing->process, row->index);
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
