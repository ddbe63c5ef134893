#include "report/views/listing.h"

#include "report/look_facts.h"
#include "report/ranking.h"
#include "report/text/amounts.h"
#include "report/text/styled.h"

#define GAP 2
#define MIN_TITLE_WIDTH 34

struct listing *listing_new(const struct listing_view *view, const struct snapshot *snapshot,
			    const struct listing_request *request)
{
	struct listing *listing =
		NEW(struct listing, .snapshot = snapshot_ref((struct snapshot *)snapshot),
		    .process = snapshot->processes->pdata[request->process], .request = *request,
		    .view = view, .rows = ARRAY_OF(struct row));
	listing->request.search =
		request->search && *request->search ? g_strdup(request->search) : NULL;
	listing->labeler = labeler_new(listing->process, &listing->request.options);
	listing->view->build(listing);
	listing->request.opened = NULL;
	return listing;
}

void listing_free(struct listing *listing)
{
	if (!listing)
		return;
	if (listing->data)
		listing->view->release(listing->data);
	g_array_unref(listing->rows);
	joined_stacks_free(listing->joined);
	labeler_free(listing->labeler);
	g_free((char *)listing->request.search);
	snapshot_unref(listing->snapshot);
	g_free(listing);
}

GArray *listing_rank_joined(struct listing *listing, const GArray *stacks, enum metric metric)
{
	GArray *ranks = ranks_new(stacks->len);

	if (listing->request.joins_stacks && !listing->request.search)
		listing->joined = joined_stacks_new(stacks, listing->labeler);
	for (guint i = 0; i < stacks->len; i++) {
		const struct joined_row *row = joined_row_of(listing->joined, i);
		if (!row || row->first == i)
			ranks_add_stack(ranks, i, metric,
					row ? &row->sum
					    : &g_array_index(stacks, struct stack_stats, i));
	}
	return ranks_sort(ranks);
}

uint32_t listing_stacks_in_row(const struct listing *listing, const struct row *row)
{
	const struct joined_row *joined = joined_row_of(listing->joined, row->index);

	return joined ? joined->count : 1;
}

const struct row *listing_find(const struct listing *listing, uint64_t key)
{
	const struct joined_row *joined = joined_row_by_key(listing->joined, key);

	if (joined)
		key = stack_key(joined->sum.node, joined->sum.end);
	FOR_EACH(const struct row, row, listing->rows) {
		if (row->key == key)
			return row;
	}
	return NULL;
}

const char *listing_why_empty(const struct listing *listing)
{
	const char *own = listing->view->why_empty ? listing->view->why_empty(listing) : NULL;

	if (is_look_alone(listing->process) && !listing->view->is_of_look &&
	    !listing_is(listing, VIEW_PROCESSES))
		return "No calls were collected. A look has the views memory, types and holders.";
	if (listing->request.search && (listing->total_count || !listing->view->is_of_look))
		return "Nothing matches the search.";
	if (own)
		return own;
	if (listing->process->is_difference)
		return "Nothing here has changed.";
	return process_is_filtered(listing->process) ? "Nothing here passes the filter."
						     : "No allocations were seen.";
}

void cells_add(struct cells *cells, const char *heading, int flags, int min_width, const char *fmt,
	       ...)
{
	g_assert(cells->count < MAX_CELLS);
	struct listing_cell *cell = &cells->at[cells->count++];
	*cell = (struct listing_cell){ .flags = flags, .min_width = min_width };
	g_strlcpy(cell->heading, heading, sizeof(cell->heading));

	va_list args;
	va_start(args, fmt);
	g_vsnprintf(cell->text, sizeof(cell->text), fmt, args);
	va_end(args);

	const char *whole_end;
	g_utf8_validate(cell->text, -1, &whole_end);
	cell->text[whole_end - cell->text] = '\0';
}

void cells_add_metric(struct cells *cells, const struct listing *listing,
		      const struct process_snapshot *process, enum metric metric, int64_t value)
{
	g_autofree char *heading = g_ascii_strup(metric_name(metric), -1);

	cells_add(cells, heading, metric == listing->request.options.sort ? CELL_SORTED : 0, 9,
		  "%s%s" PLAIN, metric == METRIC_GROWTH && value ? ALERT : "",
		  amount_of_metric(process, metric, value).text);
}

static struct cells cells_of(const struct listing *listing, const struct row *row)
{
	struct cells cells = { 0 };
	listing->view->cells(listing, row, &cells);
	return cells;
}

void layout_fit(struct column_layout *layout, const struct listing *listing, const struct row *row)
{
	struct cells cells = cells_of(listing, row);

	for (int i = 0; i < cells.count; i++) {
		const struct listing_cell *cell = &cells.at[i];
		int needed = MAX(styled_width(cell->text), (int)strlen(cell->heading));
		layout->cell_widths[i] = MAX(layout->cell_widths[i], MAX(needed, cell->min_width));
	}
}

static int title_width(const struct column_layout *layout)
{
	int width = layout->width;

	for (int i = 0; i < MAX_CELLS; i++)
		width -= layout->cell_widths[i] ? layout->cell_widths[i] + GAP : 0;
	return width;
}

void layout_finish(struct column_layout *layout, const struct listing *listing)
{
	struct cells cells = cells_of(listing, listing_row(listing, 0));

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

static char *finish_line(GString *line, const char *title, const struct column_layout *layout)
{
	g_autofree char *whole = g_string_free(g_string_append(line, title), FALSE);
	return styled_clip(whole, layout->width);
}

char *listing_heading(const struct listing *listing, const struct column_layout *layout)
{
	struct cells cells = cells_of(listing, listing_row(listing, 0));
	GString *line = g_string_new(DIM);

	for (int i = 0; i < cells.count; i++) {
		const struct listing_cell *cell = &cells.at[i];
		g_autofree char *text =
			g_strconcat((cell->flags & CELL_SORTED) == CELL_SORTED ? BOLD : "",
				    cell->heading, DIM, NULL);
		append_cell(line, text, cell->flags, layout->cell_widths[i]);
	}

	g_autofree char *heading =
		listing->view->title_heading
			? listing->view->title_heading(listing, MAX(title_width(layout), 1))
			: g_strdup(listing->view->heading);
	return finish_line(line, heading, layout);
}

char *listing_line(const struct listing *listing, const struct column_layout *layout,
		   const struct row *row)
{
	struct cells cells = cells_of(listing, row);
	GString *line = g_string_new(NULL);

	for (int i = 0; i < cells.count; i++)
		append_cell(line, cells.at[i].text, cells.at[i].flags, layout->cell_widths[i]);

	g_autofree char *title = listing->view->title(listing, row, MAX(title_width(layout), 1));
	return finish_line(line, title, layout);
}
