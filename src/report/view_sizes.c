#include "report/amounts.h"
#include "report/styled.h"
#include "report/table.h"

#define BUSIEST " busiest"

static bool by_allocs(const struct table *table)
{
	enum metric sort = table->request.options.sort;
	return sort == METRIC_ALLOCS || sort == METRIC_ALLOCATED || sort == METRIC_TEMPORARY;
}

static int64_t bar_value(const struct table *table, int size_class)
{
	const struct size_class *counts = &table->process->size_classes[size_class];
	return by_allocs(table) ? counts->allocs : ABS(counts->live_blocks);
}

static void build(struct table *table)
{
	for (int c = 0; c < SIZE_CLASSES; c++) {
		const struct size_class *counts = &table->process->size_classes[c];
		struct row row = { .key = c, .index = c, .number = table->rows->len + 1 };
		if (counts->allocs || counts->live_blocks)
			g_array_append_val(table->rows, row);
	}
	table->total_count = table->rows->len;
}

/* Bounds are powers of two, which need no decimals. */
static struct units_text bound(int64_t bytes)
{
	struct units_text text = units_size(bytes);
	char *decimals = strstr(text.text, ".0");

	if (decimals)
		memmove(decimals, decimals + 2, strlen(decimals + 2) + 1);
	return text;
}

static void cells(const struct table *table, const struct row *row, struct cells *cells)
{
	const struct size_class *counts = &table->process->size_classes[row->index];
	int64_t max_bytes = size_class_max_bytes((int)row->index);

	cells_add(cells, "FROM", CELL_ESSENTIAL, 0, "%s",
		  bound(size_class_min_bytes((int)row->index)).text);
	cells_add(cells, "BELOW", 0, 0, "%s",
		  max_bytes == NOT_MEASURED ? "" : bound(max_bytes + 1).text);
	cells_add(cells, "ALLOCS", by_allocs(table) ? CELL_SORTED : CELL_ESSENTIAL, 9, "%s",
		  amount_count(table->process, counts->allocs).text);
	cells_add(cells, "LIVE BLOCKS", by_allocs(table) ? CELL_ESSENTIAL : CELL_SORTED, 9, "%s",
		  amount_count(table->process, counts->live_blocks).text);
}

static char *title(const struct table *table, const struct row *row, int width)
{
	int64_t most = 1, value = bar_value(table, (int)row->index);
	for (int c = 0; c < SIZE_CLASSES; c++)
		most = MAX(most, bar_value(table, c));

	int room = MAX(width - (int)strlen(BUSIEST), 1);
	int length = (int)((double)value / (double)most * room);
	g_autofree char *bar = g_strnfill(MAX(length, value > 0), length ? '#' : '.');
	bool is_busiest = (int)row->index == process_busiest_size_class(table->process);
	return g_strdup_printf(ACCENT "%s" PLAIN "%s", bar, is_busiest ? BUSIEST : "");
}

const struct table_view sizes_view = {
	.noun = "size classes",
	.heading = "",
	.is_whole = true,
	.build = build,
	.cells = cells,
	.title = title,
};
