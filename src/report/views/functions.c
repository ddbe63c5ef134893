#include "report/ranking.h"
#include "report/text/amounts.h"
#include "report/text/styled.h"
#include "report/views/search.h"
#include "report/views/stack_text.h"

struct functions {
	struct function_index *index;
	GArray *totals;
	int64_t whole; /* the metric, over all stacks */
};

static const struct function_totals *totals_at(const struct listing *listing, uint32_t index)
{
	const struct functions *functions = listing->data;
	return &g_array_index(functions->totals, struct function_totals, index);
}

static const struct label *function(const struct listing *listing, const struct row *row)
{
	const struct functions *functions = listing->data;
	return label_of_function(listing->labeler, functions->index,
				 totals_at(listing, row->index)->function);
}

static void build(struct listing *listing)
{
	enum metric sort = listing->request.options.sort;
	struct tally whole = process_tally(listing->process);
	struct functions *functions = listing->data = g_new(struct functions, 1);

	functions->index = labeler_index_functions(listing->labeler);
	functions->totals = function_totals_new(functions->index);
	functions->whole = metric_of_tally(sort, &whole);

	g_autoptr(GArray) ranks =
		rank_functions(functions->totals, sort, listing->request.by_total);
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

static void release(void *data)
{
	struct functions *functions = data;

	g_array_unref(functions->totals);
	function_index_free(functions->index);
	g_free(functions);
}

static void add_share(struct cells *cells, const struct listing *listing, const char *heading,
		      const struct tally *tally, bool sorted)
{
	const struct functions *functions = listing->data;
	enum metric sort = listing->request.options.sort;
	int64_t value = metric_of_tally(sort, tally);

	cells_add(cells, heading, sorted ? CELL_SORTED : CELL_ESSENTIAL, 9, "%s",
		  amount_of_metric(listing->process, sort, value).text);
	if (!listing->process->is_difference)
		cells_add(cells, "%", 0, 4, DIM "%s" PLAIN,
			  amount_share(value, functions->whole).text);
}

static void cells(const struct listing *listing, const struct row *row, struct cells *cells)
{
	g_autofree char *own =
		g_strconcat("OWN ", metric_heading(listing->request.options.sort).text, NULL);
	const struct function_totals *totals = totals_at(listing, row->index);
	bool by_total = listing->request.by_total;

	add_share(cells, listing, own, &totals->own, !by_total);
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
	.release = release,
	.cells = cells,
	.title = title,
	.function = function,
};
