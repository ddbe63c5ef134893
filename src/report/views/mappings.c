#include "report/ranking.h"
#include "report/text/amounts.h"
#include "report/views/search.h"
#include "report/views/stack_text.h"

static struct row row_of(const struct listing *listing, const struct rank *rank)
{
	const struct mapping_stats *each = process_mapping(listing->process, rank->index);
	return (struct row){ .node = each->node, .end = each->end, .idle = !each->live_bytes };
}

static void build(struct listing *listing)
{
	search_add_stack_rows(
		listing, rank_mappings(listing->process, listing->request.options.sort), row_of);
}

static const char *why_empty(const struct listing *listing)
{
	if (listing->process->is_difference || process_is_filtered(listing->process))
		return NULL;
	return "The program was not seen to map memory itself.";
}

/* Mappings are never sampled. */
static void cells(const struct listing *listing, const struct row *row, struct cells *cells)
{
	const struct mapping_stats *mapping = process_mapping(listing->process, row->index);
	bool by_growth = listing->request.options.sort == METRIC_GROWTH;
	bool is_change = listing->process->is_difference;

	cells_add(cells, "#", CELL_ESSENTIAL, 0, "M%u", row->number);
	cells_add(cells, "MAPPED", by_growth ? CELL_ESSENTIAL : CELL_SORTED, 9, "%s",
		  amount_mapped(listing->process, mapping->live_bytes).text);
	cells_add(cells, "RESIDENT", CELL_ESSENTIAL, 9, "%s",
		  mapping->resident_bytes == NOT_MEASURED
			  ? amount_plain_bytes(NOT_MEASURED).text
			  : amount_mapped(listing->process, mapping->resident_bytes).text);
	cells_add(cells, "KIND", CELL_LEFT, 0, "%s", mapping_kind_name(mapping->kind));
	cells_add(cells, "RANGES", 0, 7, "%s%s", is_change && mapping->count > 0 ? "+" : "",
		  units_count(mapping->count).text);
	cells_add(cells, "TREND", CELL_LEFT | (by_growth ? CELL_SORTED : CELL_ESSENTIAL), 0, "%s%s",
		  amount_trend(mapping->trend).text, mapping->only_reserves ? " untouched" : "");
}

const struct listing_view mappings_view = {
	.noun = "mapping stacks",
	.heading = "WHERE",
	.has_stacks = true,
	.build = build,
	.cells = cells,
	.title = stack_title,
	.why_empty = why_empty,
};
