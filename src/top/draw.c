#include "top/draw.h"

#include "top/parts.h"
#include "top/prompt.h"

#define MAX_MESSAGE_LINES 3
#define MIN_HEIGHT_FOR_TABS 6
#define POSITION_WIDTH 7 /* at least, so that the tabs do not change as it does */

static const struct {
	const char *title;
	page_filler *fill;
} pages[] = {
	[PAGE_STACK] = { "Stack", page_stack_fill },
	[PAGE_DETAILS] = { "Details", page_details_fill },
	[PAGE_SUMMARY] = { "Summary", page_summary_fill },
	[PAGE_HELP] = { "Keys and columns", page_help_fill },
};

/* From the widest to the narrowest. */
enum tabs_form {
	TABS_WHOLE,
	TABS_SHORT,
	TABS_OF_KIND, /* names for the views of calls or of the look, and keys for the others */
	TABS_MAIN,    /* names for the views that most questions need, and keys for the others */
	TABS_ONLY_KIND,
	TABS_KEYS,
	TABS_CURRENT,
};

static char *tabs_in(const struct screen *screen, enum tabs_form form)
{
	enum view current = screen->request.listing.options.view;
	GString *text = g_string_new(NULL);

	for (enum view view = 0; view < VIEW_COUNT; view++) {
		const struct view_spec *spec = &view_table[view];
		bool is_of_kind = spec->view->is_of_look == view_table[current].view->is_of_look;
		bool is_main =
			spec->view->is_of_look || view == VIEW_STACKS || view == VIEW_FUNCTIONS;
		if (view == current)
			g_string_append_printf(text, BOLD "[%c %s]" PLAIN, spec->key, spec->name);
		else if (form == TABS_CURRENT || !screen_offers(screen, view) ||
			 (form == TABS_ONLY_KIND && !is_of_kind))
			continue;
		else if (form == TABS_KEYS || (form == TABS_OF_KIND && !is_of_kind) ||
			 (form == TABS_MAIN && !is_main))
			g_string_append_printf(text, ACCENT "%c" PLAIN, spec->key);
		else
			g_string_append_printf(text, ACCENT "%c" PLAIN " %s", spec->key,
					       form != TABS_WHOLE && spec->short_name
						       ? spec->short_name
						       : spec->name);
		g_string_append(text, form == TABS_WHOLE ? "  " : " ");
	}
	return g_strchomp(g_string_free(text, FALSE));
}

static char *tabs_text(const struct screen *screen, int width)
{
	for (enum tabs_form form = TABS_WHOLE;; form++) {
		g_autofree char *tabs = tabs_in(screen, form);
		if (form == TABS_CURRENT || styled_width(tabs) <= width)
			return MOVE(tabs);
	}
}

static char *position_text(const struct screen *screen)
{
	const struct listing *listing = screen_listing(screen);

	if (!screen->rendered || screen->rendered->request_number != screen->request_number)
		return g_strdup("working");
	if (!screen_selected(screen))
		return g_strdup("");
	return g_strdup_printf("%zu/%u", screen->selection.position + 1, listing->rows->len);
}

static void draw_tabs(const struct screen *screen, int y)
{
	int width = terminal_width();
	g_autofree char *position = position_text(screen);
	g_autofree char *tabs =
		tabs_text(screen, width - MAX(styled_width(position), POSITION_WIDTH) - 1);
	g_autoptr(GString) line = g_string_new(tabs);

	if (styled_width(tabs) + styled_width(position) < width) {
		styled_pad(line, width - styled_width(position));
		g_string_append_printf(line, DIM "%s", position);
	}
	terminal_line(y, BAR_NONE, line->str);
}

static void draw_page(struct screen *screen, int top, int height)
{
	g_autoptr(GPtrArray) lines = lines_new();

	pages[screen->page].fill(lines, screen, terminal_width());
	screen->body_height = MAX(height - 1, 1);
	screen->page_scroll =
		CLAMP(screen->page_scroll, 0, MAX((int)lines->len - screen->body_height, 0));

	int last = MIN(screen->page_scroll + screen->body_height, (int)lines->len);
	g_autoptr(GString) title = g_string_new(pages[screen->page].title);
	if ((int)lines->len > screen->body_height)
		g_string_append_printf(title, "  (lines %d-%d of %u)", screen->page_scroll + 1,
				       last, lines->len);
	terminal_line(top, BAR_HEADING, title->str);
	for (int i = screen->page_scroll; i < last; i++)
		terminal_line(top + 1 + i - screen->page_scroll, BAR_NONE, lines->pdata[i]);
}

/* As many as fit, and always how to quit. */
static char *key_hints(const struct screen *screen, int width)
{
	const char *quit = screen->options->returns_to_list ? ACCENT "d" PLAIN " detach  " ACCENT
								     "q" PLAIN " quit"
							    : ACCENT "q" PLAIN " quit";
	g_autofree char *sort =
		g_strconcat("sort:" BOLD, metric_name(screen->request.listing.options.sort), NULL);
	const char *list[][2] = {
		{ "?", "help" },
		{ "s", sort },
		{ "Enter", "open" },
		{ "/", "search" },
		{ "p", screen->request.frozen ? "go on" : "pause" },
		{ "m", screen->request.mark ? "unmark" : "mark" },
		{ "w", "save" },
		{ "i", "summary" },
		{ "f", "wrappers" },
		{ NULL },
	};
	const char *page[][2] = {
		{ "Esc", "back" }, { "Up/Down", "scroll" }, { "?", "help" }, { NULL }
	};
	GString *line = g_string_new(NULL);

	for (const char *(*hint)[2] = screen->page ? page : list; (*hint)[0]; hint++) {
		g_autofree char *text =
			g_strdup_printf(ACCENT "%s" PLAIN " %s" PLAIN "  ", (*hint)[0], (*hint)[1]);
		if (styled_width(line->str) + styled_width(text) + styled_width(quit) > width)
			break;
		g_string_append(line, text);
	}
	return g_string_free(g_string_append(line, quit), FALSE);
}

void draw_screen(struct screen *screen)
{
	int width = terminal_width(), height = terminal_height(), top = 0;
	g_autoptr(GPtrArray) header = lines_new();
	g_autoptr(GPtrArray) footer = lines_new();

	if (screen->message)
		lines_wrap(footer, screen->message, width, 2);
	g_ptr_array_set_size(footer, MIN((int)footer->len, MIN(MAX_MESSAGE_LINES, height / 4)));
	g_ptr_array_add(footer, screen->prompt ? prompt_text(screen->prompt->label,
							     screen->input->str, width)
					       : key_hints(screen, width));
	int bottom = height - (int)footer->len;

	terminal_begin();
	if (screen->page != PAGE_SUMMARY)
		header_fill(header, screen, width,
			    screen->page ? MIN(height / 4, 2) : (height - 2) / 2);
	for (; top < (int)header->len; top++)
		terminal_line(top, BAR_NONE, header->pdata[top]);
	if (screen->page) {
		draw_page(screen, top, bottom - top);
	} else {
		if (height >= MIN_HEIGHT_FOR_TABS)
			draw_tabs(screen, top++);
		list_draw(screen, top, bottom - top);
	}
	for (guint i = 0; i < footer->len; i++)
		terminal_line(bottom + (int)i, BAR_NONE, footer->pdata[i]);
	terminal_show(screen->prompt ? styled_width(footer->pdata[footer->len - 1]) : -1);
}
