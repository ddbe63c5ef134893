/* The stacks that had blocks at the scan: those that leaked, and then the largest of the rest. */
#include "snapshot/leaks.h"
#include "report/ranking.h"
#include "report/text/amounts.h"
#include "report/text/styled.h"
#include "report/views/search.h"
#include "report/views/stack_text.h"

static void build(struct listing *listing)
{
	g_autoptr(GArray) ranks = rank_leaks(listing->process);
	AUTO(stack_matcher_free) struct stack_matcher *matcher = search_stacks(listing);

	listing->total_count = ranks->len;
	for (guint i = 0; i < ranks->len; i++) {
		uint32_t index = rank_at(ranks, i)->index;
		const struct stack_stats *stack = process_stack(listing->process, index);
		struct row row = { stack_key(stack->node, stack->end), index, .number = i + 1 };
		if (search_matches_stack(matcher, stack->node))
			g_array_append_val(listing->rows, row);
	}
}

static struct units_text size_if_any(int64_t blocks, int64_t bytes)
{
	return amount_plain_bytes(blocks ? bytes : NOT_MEASURED);
}

static void cells(const struct listing *listing, const struct row *row, struct cells *cells)
{
	const struct stack_stats *stack = process_stack(listing->process, row->index);
	const struct stack_leaks *leaks = process_stack_leaks(listing->process, stack);
	int64_t blocks = leaked_blocks(&leaks->leaked);

	cells_add(cells, "#", CELL_ESSENTIAL, 0, "%u", row->number);
	cells_add(cells, "LEAKED", CELL_SORTED, 9, "%s%s" PLAIN, blocks ? ALERT : "",
		  size_if_any(blocks, leaked_bytes(&leaks->leaked)).text);
	cells_add(cells, "REACHABLE", CELL_ESSENTIAL, 9, "%s",
		  size_if_any(leaks->reachable_blocks, leaks->reachable_bytes).text);
	cells_add(cells, "TREND", CELL_LEFT, 0, "%s", amount_trend(stack->trend).text);
}

static uint32_t stack(const struct listing *listing, const struct row *row, enum stack_end *end)
{
	return stacks_view.stack(listing, row, end);
}

const struct listing_view leaks_view = {
	.noun = "scanned stacks",
	.heading = "WHERE",
	.build = build,
	.cells = cells,
	.title = stack_row_title,
	.stack = stack,
};
