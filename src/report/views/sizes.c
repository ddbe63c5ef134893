#include "report/text/amounts.h"
#include "report/text/styled.h"
#include "report/views/listing.h"

#define BUSIEST " busiest"

static bool by_allocs(const struct listing *listing)
{
	return metric_figure(listing->request.options.sort)->kind == FIGURE_COUNTER;
}

static int64_t bar_value(const struct listing *listing, int size_class)
{
	const struct size_class *counts = &listing->process->size_classes[size_class];
	return by_allocs(listing) ? counts->allocs : ABS(counts->live_blocks);
}

static void build(struct listing *listing)
{
	for (int c = 0; c < SIZE_CLASSES; c++) {
		const struct size_class *counts = &listing->process->size_classes[c];
		struct row row = { .key = c, .index = c, .number = listing->rows->len + 1 };
		if (counts->allocs || counts->live_blocks)
			g_array_append_val(listing->rows, row);
	}
	listing->total_count = listing->rows->len;
}

/* Bounds are powers of two, which need no decimals. */
static struct units_text bound(int64_t bytes)
{
	char *unit;
	struct units_text size = units_size(bytes);
	double value = g_ascii_strtod(size.text, &unit);
	return amount_format("%.0f%s", value, unit);
}

static void cells(const struct listing *listing, const struct row *row, struct cells *cells)
{
	const struct size_class *counts = &listing->process->size_classes[row->index];
	int64_t max_bytes = size_class_max_bytes((int)row->index);

	cells_add(cells, "FROM", CELL_ESSENTIAL, 0, "%s",
		  bound(size_class_min_bytes((int)row->index)).text);
	cells_add(cells, "BELOW", 0, 0, "%s",
		  max_bytes == NOT_MEASURED ? "" : bound(max_bytes + 1).text);
	cells_add(cells, "ALLOCS", by_allocs(listing) ? CELL_SORTED : CELL_ESSENTIAL, 9, "%s",
		  amount_count(listing->process, counts->allocs).text);
	cells_add(cells, "LIVE BLOCKS", by_allocs(listing) ? CELL_ESSENTIAL : CELL_SORTED, 9, "%s",
		  amount_count(listing->process, counts->live_blocks).text);
}

static char *title(const struct listing *listing, const struct row *row, int width)
{
	int64_t most = 1, value = bar_value(listing, (int)row->index);
	for (int c = 0; c < SIZE_CLASSES; c++)
		most = MAX(most, bar_value(listing, c));

	int room = MAX(width - (int)strlen(BUSIEST), 1);
	int length = (int)((double)value / (double)most * room);
	g_autofree char *bar = g_strnfill(MAX(length, value > 0), length ? '#' : '.');
	bool is_busiest = (int)row->index == process_busiest_size_class(listing->process);
	return g_strdup_printf(ACCENT "%s" PLAIN "%s", bar, is_busiest ? BUSIEST : "");
}

const struct listing_view sizes_view = {
	.noun = "size classes",
	.heading = "",
	.is_whole = true,
	.build = build,
	.cells = cells,
	.title = title,
};
