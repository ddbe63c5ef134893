/* The stacks that had blocks at the scan: those that leaked, and then the largest of the rest. */
#include "snapshot/leaks.h"
#include "report/ranking.h"
#include "report/text/amounts.h"
#include "report/text/styled.h"
#include "report/views/search.h"
#include "report/views/stack_text.h"

static struct row row_of(const struct listing *listing, const struct rank *rank)
{
	const struct stack_stats *stack = process_stack(listing->process, rank->index);
	return (struct row){ .node = stack->node, .end = stack->end };
}

static void build(struct listing *listing)
{
	search_add_stack_rows(listing, rank_leaks(listing->process), row_of);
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

static const char *why_empty(const struct listing *listing)
{
	const struct process_snapshot *process = listing->process;

	if (process_was_scanned(process))
		return "No tracked block here was live at the scan.";
	if (process->leaks)
		return "The scan for leaks failed; see the warnings.";
	if (process->is_difference)
		return "A scan for leaks is of one moment, and not of a change.";
	return "There has been no scan for leaks. Give --leaks, or press c in --top.";
}

const struct listing_view leaks_view = {
	.noun = "scanned stacks",
	.heading = "WHERE",
	.has_stacks = true,
	.build = build,
	.cells = cells,
	.title = stack_title,
	.why_empty = why_empty,
};
