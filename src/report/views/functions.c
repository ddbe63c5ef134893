#include "report/ranking.h"
#include "report/text/amounts.h"
#include "report/text/styled.h"
#include "report/views/search.h"
#include "report/views/stack_text.h"

static const struct function_totals *totals_at(const struct listing *listing, uint32_t index)
{
	return &g_array_index((GArray *)listing->data, struct function_totals, index);
}

static const struct label *function(const struct listing *listing, const struct row *row)
{
	return label_of_function(listing->labeler, totals_at(listing, row->index)->function);
}

static void build(struct listing *listing)
{
	enum metric sort = listing->request.options.sort;
	struct tally whole = process_tally(listing->process);
	GArray *totals = listing->data = function_totals_new(labeler_functions(listing->labeler));
	g_autoptr(GArray) ranks = rank_functions(totals, sort, listing->request.by_total);

	listing->whole = metric_of_tally(sort, &whole);
	listing->total_count = ranks->len;
	for (guint i = 0; i < ranks->len; i++) {
		const struct rank *rank = rank_at(ranks, i);
		struct row row = { .key = totals_at(listing, rank->index)->function,
				   .index = rank->index,
				   .number = i + 1,
				   .idle = !rank->by[0] && !rank->by[1] };
		if (search_matches_label(listing, function(listing, &row)))
			g_array_append_val(listing->rows, row);
	}
}

static void add_share(struct cells *cells, const struct listing *listing, const char *heading,
		      const struct tally *tally, bool sorted)
{
	enum metric sort = listing->request.options.sort;
	int64_t value = metric_of_tally(sort, tally);

	cells_add(cells, heading, sorted ? CELL_SORTED : CELL_ESSENTIAL, 9, "%s",
		  amount_of_metric(listing->process, sort, value).text);
	if (!listing->process->is_difference)
		cells_add(cells, "%", 0, 4, DIM "%s" PLAIN,
			  amount_share(value, listing->whole).text);
}

static void cells(const struct listing *listing, const struct row *row, struct cells *cells)
{
	g_autofree char *metric = g_ascii_strup(metric_name(listing->request.options.sort), -1);
	const struct function_totals *totals = totals_at(listing, row->index);
	bool by_total = listing->request.by_total;

	add_share(cells, listing, amount_format("OWN %s", metric).text, &totals->own, !by_total);
	add_share(cells, listing, "TOTAL", &totals->total, by_total);
}

/* A function has many lines, so it goes by its file alone. */
static char *title(const struct listing *listing, const struct row *row, int width)
{
	struct label label = *function(listing, row);
	g_autofree char *file = g_strdup(label.source);

	if (file && label.symbol->line)
		*strrchr(file, ':') = '\0';
	label.source = file;
	return frame_title(listing->labeler, &label, width);
}

const struct listing_view functions_view = {
	.noun = "functions",
	.heading = "FUNCTION",
	.build = build,
	.release = (GDestroyNotify)g_array_unref,
	.cells = cells,
	.title = title,
	.function = function,
};
