/* The rows of a table, and under them the callers of the selected stack. */
#include "report/stack_text.h"
#include "top/screen.h"

#define MIN_HEIGHT_FOR_CALLERS 8

static void scroll_to_selection(struct selection *selection, size_t count, size_t visible)
{
	size_t first = MIN(selection->first_visible, count - MIN(visible, count));

	if (selection->position >= first + visible)
		first = selection->position + 1 - visible;
	selection->first_visible = MIN(first, selection->position);
}

static void draw_callers(const struct table *table, const struct row *row, int top, int height)
{
	int width = terminal_width();
	g_autoptr(GPtrArray) lines = lines_new();
	g_autoptr(GString) rule = g_string_new(DIM);
	const char *dash = terminal_has_unicode() ? "\u2500" : "-";

	g_string_append_printf(rule, "%s%s called from ", dash, dash);
	for (int x = styled_width(rule->str); x < width; x++)
		g_string_append(rule, dash);
	terminal_line(top, BAR_NONE, rule->str);

	stack_callers(lines, table, row, width, height - 1);
	for (guint i = 0; i < lines->len; i++)
		terminal_line(top + 1 + (int)i, BAR_NONE, lines->pdata[i]);
}

void list_draw(struct screen *screen, int top, int height)
{
	const struct table *table = screen_table(screen);
	struct selection *selection = &screen->selection;

	if (!table || !table->rows->len) {
		terminal_line(top, BAR_HEADING, "");
		terminal_line(top + 1, BAR_NONE, table ? table_why_empty(table) : "");
		return;
	}

	int callers_height = table->view->stack && height >= MIN_HEIGHT_FOR_CALLERS
				     ? CLAMP(height / 5, 3, 5)
				     : 0;
	screen->body_height = MAX(height - 1 - callers_height, 1);
	selection->position = MIN(selection->position, table->rows->len - 1);
	scroll_to_selection(selection, table->rows->len, screen->body_height);
	size_t first = selection->first_visible;
	size_t end = MIN(first + screen->body_height, table->rows->len);

	/* Columns only widen from one screen to the next, so they do not jitter. */
	for (size_t i = first; i < end; i++)
		layout_fit(&screen->layout, table, table_row(table, i));
	struct layout layout = screen->layout;
	layout.width = terminal_width();
	layout_finish(&layout, table);

	g_autofree char *heading = table_heading(table, &layout);
	terminal_line(top, BAR_HEADING, heading);
	for (size_t i = first; i < end; i++) {
		g_autofree char *line = table_line(table, &layout, table_row(table, i));
		terminal_line(top + 1 + (int)(i - first),
			      i == selection->position ? BAR_SELECTED : BAR_NONE, line);
	}
	if (callers_height)
		draw_callers(table, screen_selected(screen), top + height - callers_height,
			     callers_height);
}
