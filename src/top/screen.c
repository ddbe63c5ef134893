#include "top/screen.h"

#include "base/clock.h"
#include "base/text.h"

#define MESSAGE_NS (8 * NS_PER_S)
#define MAX_MESSAGE_LINES 3
#define MIN_HEIGHT_FOR_TABS 6
#define NARROW_WIDTH 72
#define WIDE_WIDTH 100

const struct listing *screen_listing(const struct screen *screen)
{
	return screen->rendered ? screen->rendered->listing : NULL;
}

const struct row *screen_selected(const struct screen *screen)
{
	const struct listing *listing = screen_listing(screen);

	if (!listing || screen->selection.position >= listing->rows->len)
		return NULL;
	return listing_row(listing, screen->selection.position);
}

void screen_select(struct screen *screen, int64_t position)
{
	const struct listing *listing = screen_listing(screen);
	if (!listing || !listing->rows->len)
		return;

	screen->selection.position = CLAMP(position, 0, (int64_t)listing->rows->len - 1);
	screen->selection.key = screen_selected(screen)->key;
	screen->selection.is_held = true;
}

void screen_send_request(struct screen *screen)
{
	screen->request_number = feed_request(screen->feed, &screen->request);
}

/* The row keeps its place on the screen, as far as it can, and the others move around it. */
static void follow_selection(struct row_selection *selection, const struct listing *listing)
{
	const struct row *row = selection->is_held ? listing_find(listing, selection->key) : NULL;
	size_t position = row ? (size_t)(row - listing_row(listing, 0)) : selection->position;

	position = MIN(position, MAX(listing->rows->len, 1) - 1);
	if (selection->first_visible) {
		size_t line =
			selection->position - MIN(selection->first_visible, selection->position);
		selection->first_visible = position - MIN(line, position);
	}
	selection->position = position;
}

void screen_set_view(struct screen *screen, struct rendered_view *rendered)
{
	const struct listing *before = screen_listing(screen), *listing = rendered->listing;
	bool is_current = rendered->request_number == screen->request_number;

	/* One for an earlier request would only flash by, and take the selection with it. */
	if (screen->rendered && !is_current) {
		rendered_view_free(rendered);
		return;
	}
	if (!before || screen->rendered->request_number != rendered->request_number)
		screen->layout = (struct column_layout){ 0 };
	if (listing) {
		if (before && screen->request.listing.process != listing->request.process) {
			screen->selection = (struct row_selection){ 0 };
			screen->layout = (struct column_layout){ 0 };
		}
		screen->request.listing.process = listing->request.process;
		follow_selection(&screen->selection, listing);
	}
	rendered_view_free(screen->rendered);
	screen->rendered = rendered;
	terminal_distrust();
}

void screen_say(struct screen *screen, const char *fmt, ...)
{
	va_list args;
	va_start(args, fmt);
	g_free(screen->message);
	screen->message = g_strdup_vprintf(fmt, args);
	va_end(args);
	screen->message_until_ns = clock_now_ns() + MESSAGE_NS;
}

/* With no gap, only the current one; with a gap of 1, the others have short names. */
static char *tabs_text(enum view current, int gap)
{
	GString *text = g_string_new(NULL);

	for (enum view view = 0; view < VIEW_COUNT; view++) {
		const struct view_spec *spec = &view_table[view];
		if (view == current)
			g_string_append_printf(text, BOLD "[%c %s]" PLAIN, spec->key, spec->name);
		else if (gap)
			g_string_append_printf(text, ACCENT "%c" PLAIN " %s", spec->key,
					       gap == 1 && spec->short_name ? spec->short_name
									    : spec->name);
		g_string_append_printf(text, "%*s", gap, "");
	}
	return g_strchomp(g_string_free(text, FALSE));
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
	g_autofree char *tabs = tabs_text(screen->request.listing.options.view,
					  (width >= NARROW_WIDTH) + (width >= WIDE_WIDTH));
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

	screen->page->fill(lines, screen, terminal_width());
	screen->body_height = MAX(height - 1, 1);
	screen->page_scroll =
		CLAMP(screen->page_scroll, 0, MAX((int)lines->len - screen->body_height, 0));

	int last = MIN(screen->page_scroll + screen->body_height, (int)lines->len);
	g_autoptr(GString) title = g_string_new(screen->page->title);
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
	static const char quit[] = ACCENT "q" PLAIN " quit";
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

/* The end of the input, where the cursor is, stays in sight. */
static char *prompt_text(const struct screen *screen, int width)
{
	g_autofree char *input = text_printable(screen->input->str);
	const char *tail = input;

	while (*tail && styled_width(screen->prompt->label) + styled_width(tail) >= width)
		tail = g_utf8_next_char(tail);
	return g_strconcat(ACCENT, screen->prompt->label, PLAIN, tail, NULL);
}

void screen_draw(struct screen *screen)
{
	int width = terminal_width(), height = terminal_height(), top = 0;
	g_autoptr(GPtrArray) header = lines_new();
	g_autoptr(GPtrArray) footer = lines_new();

	if (screen->message)
		lines_wrap(footer, screen->message, width, 2);
	g_ptr_array_set_size(footer, MIN((int)footer->len, MIN(MAX_MESSAGE_LINES, height / 4)));
	g_ptr_array_add(footer,
			screen->prompt ? prompt_text(screen, width) : key_hints(screen, width));
	int bottom = height - (int)footer->len;

	terminal_begin();
	if (screen->page != &summary_page)
		header_fill(header, screen, width,
			    screen->page ? MIN(height / 4, 2) : height * 2 / 5);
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
