/* The rows of a listing, and under them the callers of the selected stack. */
#include "report/views/stack_text.h"
#include "report/views/stacks.h"
#include "top/parts.h"

#define MIN_HEIGHT_FOR_CALLERS 8

/* Whether the sum of a row's group stands above it, on a screen that starts at `first`. */
static bool has_sum_above(const struct screen *screen, size_t position, size_t first)
{
	const struct listing *listing = screen_listing(screen);
	const struct cause *group = stacks_group_of(listing, listing_row(listing, position));

	return group && screen->body_height > 1 &&
	       (position == first ||
		group != stacks_group_of(listing, listing_row(listing, position - 1)));
}

/* After the last row that fits on that screen. */
static size_t end_of_screen(const struct screen *screen, size_t first)
{
	size_t end = first;

	for (int lines = 0; end < screen_listing(screen)->rows->len; end++) {
		lines += 1 + has_sum_above(screen, end, first);
		if (lines > screen->body_height)
			break;
	}
	return end;
}

static void scroll_to_selection(struct screen *screen)
{
	struct row_selection *selection = &screen->selection;
	size_t count = screen_listing(screen)->rows->len, most = screen->body_height;
	size_t first = MIN(selection->first_visible, selection->position);

	while (first && count - first < most && end_of_screen(screen, first - 1) == count)
		first--;
	if (selection->position >= first + most)
		first = selection->position + 1 - most;
	while (end_of_screen(screen, first) <= selection->position)
		first++;
	selection->first_visible = first;
}

/* Many stacks end in the same function, so their callers fill what is left of the line. */
static char *row_line(const struct listing *listing, const struct column_layout *layout,
		      const struct row *row)
{
	g_autofree char *line = listing_line(listing, layout, row);
	if (!listing->view->has_stacks)
		return MOVE(line);

	g_autofree char *callers =
		stack_nearest_callers(listing, row, layout->width - styled_width(line) - 1);
	/* Even a space after a full line would have its end cut. */
	return styled_width(callers) ? g_strconcat(line, " ", callers, NULL) : MOVE(line);
}

/* Its rule has what the row's line had no room for. */
static void draw_callers(const struct listing *listing, const struct column_layout *layout,
			 const struct row *row, int top, int height)
{
	int width = terminal_width();
	g_autoptr(GPtrArray) lines = lines_new();
	g_autoptr(GString) rule = g_string_new(DIM);
	const char *dash = terminal_has_unicode() ? "\u2500" : "-";
	g_autofree char *line = listing_line(listing, layout, row);
	g_autofree char *flow = stacks_flow_left_out(listing, row, line);

	g_string_append_printf(rule, "%s%s ", dash, dash);
	if (flow)
		g_string_append_printf(rule, PLAIN "%s" DIM "; ", flow);
	g_string_append(rule, "called from ");
	for (int x = styled_width(rule->str); x < width; x++)
		g_string_append(rule, dash);
	terminal_line(top, BAR_NONE, rule->str);

	stack_callers(lines, listing, row, width, height - 1);
	for (guint i = 0; i < lines->len; i++)
		terminal_line(top + 1 + (int)i, BAR_NONE, lines->pdata[i]);
}

void list_draw(struct screen *screen, int top, int height)
{
	const struct listing *listing = screen_listing(screen);
	struct row_selection *selection = &screen->selection;

	if (!listing || !listing->rows->len) {
		terminal_line(top, BAR_HEADING, "");
		terminal_line(top + 1, BAR_NONE, listing ? listing_why_empty(listing) : "");
		return;
	}

	bool has_callers = listing->view->has_stacks && height >= MIN_HEIGHT_FOR_CALLERS;
	int callers_height = has_callers ? CLAMP(height / 5, 3, 5) : 0;
	screen->body_height = MAX(height - 1 - callers_height, 1);
	selection->position = MIN(selection->position, listing->rows->len - 1);
	scroll_to_selection(screen);
	size_t first = selection->first_visible;
	size_t end = end_of_screen(screen, first);

	/* Columns only widen from one screen to the next, so they do not jitter. */
	for (size_t i = first; i < end; i++) {
		struct row sum = stacks_sum_row(listing_row(listing, i));
		layout_fit(&screen->layout, listing, listing_row(listing, i));
		if (has_sum_above(screen, i, first))
			layout_fit(&screen->layout, listing, &sum);
	}
	struct column_layout layout = screen->layout;
	layout.width = terminal_width();
	layout_finish(&layout, listing);

	g_autofree char *heading = listing_heading(listing, &layout);
	terminal_line(top, BAR_HEADING, heading);
	int y = top + 1;
	for (size_t i = first; i < end; i++) {
		if (has_sum_above(screen, i, first)) {
			struct row sum = stacks_sum_row(listing_row(listing, i));
			g_autofree char *sum_line = listing_line(listing, &layout, &sum);
			terminal_line(y++, BAR_NONE, sum_line);
		}
		g_autofree char *line = row_line(listing, &layout, listing_row(listing, i));
		terminal_line(y++, i == selection->position ? BAR_SELECTED : BAR_NONE, line);
	}
	if (callers_height)
		draw_callers(listing, &layout, screen_selected(screen),
			     top + height - callers_height, callers_height);
}
