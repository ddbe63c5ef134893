#include "report/table.h"

#include "report/amounts.h"
#include "report/styled.h"

#define GAP 2
#define MIN_TITLE_WIDTH 28

static const struct table_view *const views[VIEW_COUNT] = {
	[VIEW_STACKS] = &stacks_view,	    [VIEW_FUNCTIONS] = &functions_view,
	[VIEW_TREE] = &tree_view,	    [VIEW_THREADS] = &threads_view,
	[VIEW_SIZES] = &sizes_view,	    [VIEW_MAPPINGS] = &mappings_view,
	[VIEW_PROCESSES] = &processes_view,
};

struct table *table_new(const struct snapshot *snapshot, const struct table_request *request)
{
	struct table *table = g_new(struct table, 1);

	*table = (struct table){
		.snapshot = snapshot_ref((struct snapshot *)snapshot),
		.process = snapshot->processes->pdata[request->process],
		.request = *request,
		.view = views[request->options.view],
		.rows = g_array_new(FALSE, FALSE, sizeof(struct row)),
	};
	table->request.search =
		request->search && *request->search ? g_strdup(request->search) : NULL;
	table->labeler = labeler_new(table->process, &table->request.options);
	table->view->build(table);
	table->request.opened = NULL;
	return table;
}

void table_free(struct table *table)
{
	if (!table)
		return;
	if (table->data)
		table->view->release(table->data);
	g_array_unref(table->rows);
	labeler_free(table->labeler);
	g_free((char *)table->request.search);
	snapshot_unref(table->snapshot);
	g_free(table);
}

const struct row *table_find(const struct table *table, uint64_t key)
{
	for (guint i = 0; i < table->rows->len; i++) {
		if (table_row(table, i)->key == key)
			return table_row(table, i);
	}
	return NULL;
}

const char *table_why_empty(const struct table *table)
{
	const struct process_snapshot *process = table->process;
	enum metric sort = table->request.options.sort;

	if (table->request.search)
		return "Nothing matches the search.";
	if (table->view == &tree_view && process->stacks->len) {
		if (sort == METRIC_TEMPORARY && process->totals.temporary == NOT_MEASURED)
			return "Temporary blocks are not counted under sampling or size limits.";
		return "No stack has any of this metric. Try another sort.";
	}
	if (process->is_difference)
		return "Nothing here has changed.";
	if (process_is_filtered(process))
		return "Nothing here passes the filter.";
	if (table->view == &mappings_view)
		return "The program was not seen to map anonymous memory itself.";
	return "No allocations were seen.";
}

void cells_add(struct cells *cells, const char *heading, int flags, int min_width, const char *fmt,
	       ...)
{
	g_assert(cells->count < MAX_CELLS);
	struct cell *cell = &cells->at[cells->count++];
	*cell = (struct cell){ .heading = heading, .flags = flags, .min_width = min_width };

	va_list args;
	va_start(args, fmt);
	g_vsnprintf(cell->text, sizeof(cell->text), fmt, args);
	va_end(args);

	const char *whole_end;
	g_utf8_validate(cell->text, -1, &whole_end);
	cell->text[whole_end - cell->text] = '\0';
}

const char *metric_heading(enum metric metric)
{
	static const char *const headings[METRIC_COUNT] = {
		[METRIC_LIVE] = "LIVE",		  [METRIC_PEAK] = "PEAK",
		[METRIC_ALLOCS] = "ALLOCS",	  [METRIC_ALLOCATED] = "ALLOCATED",
		[METRIC_TEMPORARY] = "TEMPORARY", [METRIC_GROWTH] = "GROWTH",
	};
	return headings[metric];
}

void cells_add_metric(struct cells *cells, const struct table *table,
		      const struct process_snapshot *process, enum metric metric, int64_t value)
{
	cells_add(cells, metric_heading(metric),
		  metric == table->request.options.sort ? CELL_SORTED : 0, 9, "%s%s" PLAIN,
		  metric == METRIC_GROWTH && value ? ALERT : "",
		  amount_of_metric(process, metric, value).text);
}

static struct cells cells_of(const struct table *table, const struct row *row)
{
	struct cells cells = { 0 };
	table->view->cells(table, row, &cells);
	return cells;
}

void layout_fit(struct layout *layout, const struct table *table, const struct row *row)
{
	struct cells cells = cells_of(table, row);

	for (int i = 0; i < cells.count; i++) {
		const struct cell *cell = &cells.at[i];
		int needed = MAX(styled_width(cell->text), (int)strlen(cell->heading));
		layout->cell_widths[i] = MAX(layout->cell_widths[i], MAX(needed, cell->min_width));
	}
}

static int title_width(const struct layout *layout)
{
	int width = layout->width;

	for (int i = 0; i < MAX_CELLS; i++)
		width -= layout->cell_widths[i] ? layout->cell_widths[i] + GAP : 0;
	return width;
}

void layout_finish(struct layout *layout, const struct table *table)
{
	struct cells cells = cells_of(table, table_row(table, 0));

	for (int i = cells.count - 1; i >= 0 && title_width(layout) < MIN_TITLE_WIDTH; i--) {
		if (!(cells.at[i].flags & CELL_ESSENTIAL))
			layout->cell_widths[i] = 0;
	}
}

static void append_cell(GString *line, const char *text, int flags, int width)
{
	int room = MAX(width - styled_width(text), 0);
	int before = flags & CELL_LEFT ? 0 : room;

	if (width)
		g_string_append_printf(line, "%*s%s%*s", before, "", text, room - before + GAP, "");
}

static char *finish_line(GString *line, const char *title, const struct layout *layout)
{
	g_autofree char *whole = g_string_free(g_string_append(line, title), FALSE);
	return styled_clip(whole, layout->width);
}

char *table_heading(const struct table *table, const struct layout *layout)
{
	struct cells cells = cells_of(table, table_row(table, 0));
	GString *line = g_string_new(DIM);

	for (int i = 0; i < cells.count; i++) {
		const struct cell *cell = &cells.at[i];
		g_autofree char *text =
			g_strconcat((cell->flags & CELL_SORTED) == CELL_SORTED ? BOLD : "",
				    cell->heading, DIM, NULL);
		append_cell(line, text, cell->flags, layout->cell_widths[i]);
	}
	return finish_line(line, table->view->heading, layout);
}

char *table_line(const struct table *table, const struct layout *layout, const struct row *row)
{
	struct cells cells = cells_of(table, row);
	GString *line = g_string_new(NULL);

	for (int i = 0; i < cells.count; i++)
		append_cell(line, cells.at[i].text, cells.at[i].flags, layout->cell_widths[i]);

	g_autofree char *title = table->view->title(table, row, MAX(title_width(layout), 1));
	return finish_line(line, title, layout);
}
