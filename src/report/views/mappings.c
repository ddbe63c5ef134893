#include "report/ranking.h"
#include "report/text/amounts.h"
#include "report/views/search.h"
#include "report/views/stack_text.h"

static void build(struct listing *listing)
{
	g_autoptr(GArray) ranks = rank_mappings(listing->process, listing->request.options.sort);
	AUTO(stack_matcher_free) struct stack_matcher *matcher = search_stacks(listing);

	listing->total_count = ranks->len;
	for (guint i = 0; i < ranks->len; i++) {
		uint32_t index = rank_at(ranks, i)->index;
		const struct mapping_stats *mapping = process_mapping(listing->process, index);
		struct row row = { .key = stack_key(mapping->node, mapping->end),
				   .index = index,
				   .number = i + 1,
				   .idle = !mapping->live_bytes };
		if (search_matches_stack(matcher, mapping->node))
			g_array_append_val(listing->rows, row);
	}
}

/* Mappings are never sampled. */
static void cells(const struct listing *listing, const struct row *row, struct cells *cells)
{
	const struct mapping_stats *mapping = process_mapping(listing->process, row->index);
	bool by_growth = listing->request.options.sort == METRIC_GROWTH;
	bool is_change = listing->process->is_difference;

	cells_add(cells, "#", CELL_ESSENTIAL, 0, "M%u", row->number);
	cells_add(cells, "MAPPED", by_growth ? CELL_ESSENTIAL : CELL_SORTED, 9, "%s",
		  (is_change ? amount_change : units_size)(mapping->live_bytes).text);
	cells_add(cells, "RANGES", 0, 7, "%s%s", is_change && mapping->count > 0 ? "+" : "",
		  units_count(mapping->count).text);
	cells_add(cells, "TREND", CELL_LEFT | (by_growth ? CELL_SORTED : CELL_ESSENTIAL), 0, "%s",
		  amount_trend(mapping->trend).text);
}

static uint32_t stack(const struct listing *listing, const struct row *row, enum stack_end *end)
{
	*end = process_mapping(listing->process, row->index)->end;
	return process_mapping(listing->process, row->index)->node;
}

const struct listing_view mappings_view = {
	.noun = "mapping stacks",
	.heading = "WHERE",
	.build = build,
	.cells = cells,
	.title = stack_row_title,
	.stack = stack,
};
