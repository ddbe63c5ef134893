#include "top/host/host_screen.h"

#include <errno.h>
#include <poll.h>

#include "base/console.h"
#include "base/text.h"
#include "top/host/host_text.h"
#include "top/prompt.h"

#define DETAIL_LINES 3
#define MIN_HEIGHT_FOR_HEADER 8
#define MIN_HEIGHT_FOR_DETAILS 16
#define HELP_TERM_WIDTH 13

struct host_screen {
	struct host_list *list;
	size_t first_visible;
	int body_height;
	GString *input; /* of the search */
	bool is_typing;
	bool shows_help;
	char *message; /* styled, or NULL */
	bool is_done;
	bool has_chosen;
};

static void move_rows(struct host_screen *screen, int rows)
{
	host_list_move(screen->list, rows);
}

static void move_pages(struct host_screen *screen, int pages)
{
	host_list_move(screen->list, (int64_t)pages * screen->body_height);
}

static void choose(struct host_screen *screen, int unused G_GNUC_UNUSED)
{
	const struct host_row *row = host_list_selected(screen->list);

	if (row && row->has_ended)
		screen->message =
			g_strdup_printf(CAUTION "%s (%u) has ended; choose another process",
					row->name, row->identity.pid);
	else if (row)
		screen->is_done = screen->has_chosen = true;
}

static void cycle_sort(struct host_screen *screen, int step)
{
	host_list_sort(screen->list, (screen->list->sort + HOST_COLUMNS + step) % HOST_COLUMNS);
}

static void begin_search(struct host_screen *screen, int unused G_GNUC_UNUSED)
{
	g_string_assign(screen->input, screen->list->search);
	screen->is_typing = true;
}

static void clear_search(struct host_screen *screen, int unused G_GNUC_UNUSED)
{
	host_list_search(screen->list, "");
}

static void show_help(struct host_screen *screen, int unused G_GNUC_UNUSED)
{
	screen->shows_help = true;
}

static void redraw(struct host_screen *screen G_GNUC_UNUSED, int unused G_GNUC_UNUSED)
{
	terminal_repaint();
}

static void quit(struct host_screen *screen, int unused G_GNUC_UNUSED)
{
	screen->is_done = true;
}

/* clang-format off */
static const struct host_action {
	int keys[3];
	int argument;
	const char *key_names; /* with `help`; NULL if the row above speaks for this one */
	const char *help;
	void (*run)(struct host_screen *screen, int argument);
} actions[] = {
	{ { KEYBOARD_UP, 'k' }, -1, "Up Down k j", "move; also PgUp, PgDn, Home and End", move_rows },
	{ { KEYBOARD_DOWN, 'j' }, 1, NULL, NULL, move_rows },
	{ { KEYBOARD_PAGE_UP, CONTROL('b') }, -1, NULL, NULL, move_pages },
	{ { KEYBOARD_PAGE_DOWN, CONTROL('f') }, 1, NULL, NULL, move_pages },
	{ { KEYBOARD_HOME }, -INT_MAX, NULL, NULL, move_rows },
	{ { KEYBOARD_END }, INT_MAX, NULL, NULL, move_rows },
	{ { KEYBOARD_ENTER }, 0, "Enter", "attach to the selected process; d there comes back", choose },
	{ { '/' }, 0, "/", "search pids, users, names and command lines", begin_search },
	{ { KEYBOARD_ESCAPE }, 0, "Esc", "clear the search", clear_search },
	{ { 's', '>' }, 1, "s S", "sort by the next or the previous column", cycle_sort },
	{ { 'S', '<' }, -1, NULL, NULL, cycle_sort },
	{ { '?', 'h', KEYBOARD_F1 }, 0, "? h F1", "this help", show_help },
	{ { CONTROL('l') }, 0, NULL, NULL, redraw },
	{ { 'q', 'Q' }, 0, "q Ctrl-C", "quit", quit },
};
/* clang-format on */

/* False if the key ended the typing and is meant for the list. */
static bool type_key(struct host_screen *screen, int key)
{
	if (prompt_edit(screen->input, key)) {
		host_list_search(screen->list, screen->input->str);
		return true;
	}
	screen->is_typing = false;
	return key == KEYBOARD_ENTER;
}

static void handle_key(struct host_screen *screen, int key)
{
	g_clear_pointer(&screen->message, g_free);
	if (screen->shows_help) {
		screen->shows_help = false;
		if (key != 'q')
			return;
	}
	if (screen->is_typing && type_key(screen, key))
		return;

	for (size_t i = 0; i < G_N_ELEMENTS(actions); i++) {
		for (size_t k = 0; k < G_N_ELEMENTS(actions[i].keys); k++) {
			if (actions[i].keys[k] == key)
				actions[i].run(screen, actions[i].argument);
		}
	}
	for (enum host_column column = 0; column < HOST_COLUMNS; column++) {
		if (host_columns[column].sort_key == key)
			host_list_sort(screen->list, column);
	}
}

static void add_help_entry(GPtrArray *lines, const char *term, const char *meaning, int width)
{
	g_autofree char *text =
		g_strdup_printf(ACCENT " %-*s" PLAIN "%s", HELP_TERM_WIDTH, term, meaning);
	lines_wrap(lines, text, width, HELP_TERM_WIDTH + 1);
}

static void draw_help(int width, int height)
{
	g_autoptr(GPtrArray) lines = lines_new();

	lines_add(lines, "Keys and columns");
	for (size_t i = 0; i < G_N_ELEMENTS(actions); i++) {
		if (actions[i].help)
			add_help_entry(lines, actions[i].key_names, actions[i].help, width);
	}
	lines_add_gap(lines);
	lines_add(lines, " The letter before a column sorts by it.");
	for (const struct host_column_spec *spec = host_columns; spec < host_columns + HOST_COLUMNS;
	     spec++) {
		g_autofree char *term = g_strdup_printf("%c  %s", spec->sort_key, spec->title);
		add_help_entry(lines, term, spec->meaning ?: "", width);
	}
	for (int y = 0; y < MIN((int)lines->len, height - 1); y++)
		terminal_line(y, y ? BAR_NONE : BAR_HEADING, lines->pdata[y]);
	terminal_line(height - 1, BAR_NONE, ACCENT "Esc" PLAIN " back  " ACCENT "q" PLAIN " quit");
	terminal_show(-1);
}

/* As many as fit, and always how to quit. The search and the position are at the right. */
static char *key_hints(const struct host_list *list, int width)
{
	static const char last[] = ACCENT "q" PLAIN " quit";
	g_autofree char *column = g_ascii_strdown(host_columns[list->sort].title, -1);
	g_autofree char *sort = g_strconcat("sort:" BOLD, column, NULL);
	g_autofree char *search = styled_clip(list->search, width / 5);
	g_autofree char *searched = g_strconcat("search:" BOLD, search, NULL);
	g_autofree char *position = g_strdup_printf(
		DIM "%zu/%u", MIN(list->position + 1, list->shown->len), list->shown->len);
	const char *hints[][2] = {
		{ "Enter", "attach" },
		{ "/", *search ? searched : "search" },
		{ "s", sort },
		{ "?", "help" },
	};
	GString *line = g_string_new(NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(hints); i++) {
		g_autofree char *text = g_strdup_printf(ACCENT "%s" PLAIN " %s" PLAIN "  ",
							hints[i][0], hints[i][1]);
		if (styled_width(line->str) + styled_width(text) + styled_width(last) <= width)
			g_string_append(line, text);
	}
	g_string_append(line, last);
	if (styled_width(line->str) + styled_width(position) < width) {
		styled_pad(line, width - styled_width(position));
		g_string_append(line, position);
	}
	return g_string_free(line, FALSE);
}

/* A message takes the place of the details, so that no row moves for it. */
static void fill_footer(GPtrArray *lines, const struct host_screen *screen, int width, int height)
{
	const struct host_row *row = host_list_selected(screen->list);
	int least = height < MIN_HEIGHT_FOR_DETAILS ? 0 : DETAIL_LINES + 1;

	if (least) {
		GString *rule = g_string_new(DIM);
		for (int x = 0; x < width; x++)
			g_string_append(rule, terminal_has_unicode() ? "\u2500" : "-");
		g_ptr_array_add(lines, g_string_free(rule, FALSE));
	}
	if (screen->message)
		lines_wrap(lines, screen->message, width, 2);
	else if (row)
		host_text_details(lines, row, width);
	g_ptr_array_set_size(lines, MIN((int)lines->len, screen->message ? height / 2 : least));
	while ((int)lines->len < least)
		lines_add(lines, "%s", "");
	g_ptr_array_add(lines, screen->is_typing
				       ? prompt_text("Search: ", screen->input->str, width)
				       : key_hints(screen->list, width));
}

static void draw_table(struct host_screen *screen, int top, int height, int width)
{
	const struct host_list *list = screen->list;
	g_autoptr(GPtrArray) lines = lines_new();
	size_t visible = screen->body_height = MAX(height - 1, 1);
	size_t first =
		MIN(screen->first_visible, list->shown->len - MIN(visible, list->shown->len));

	if (list->position >= first + visible)
		first = list->position + 1 - visible;
	screen->first_visible = first = MIN(first, list->position);

	host_text_table(lines, list, first, visible, width);
	terminal_line(top, BAR_HEADING, lines->pdata[0]);
	for (guint i = 1; i < lines->len; i++)
		terminal_line(top + (int)i,
			      first + i - 1 == list->position ? BAR_SELECTED : BAR_NONE,
			      lines->pdata[i]);
	if (!list->shown->len)
		terminal_line(top + 1, BAR_NONE,
			      *list->search ? "No process matches; Esc clears the search."
					    : "/proc shows no other process.");
}

static void draw(struct host_screen *screen)
{
	int width = terminal_width(), height = terminal_height();
	g_autoptr(GPtrArray) header = lines_new();
	g_autoptr(GPtrArray) footer = lines_new();

	terminal_begin();
	if (screen->shows_help) {
		draw_help(width, height);
		return;
	}
	if (height >= MIN_HEIGHT_FOR_HEADER)
		host_text_header(header, screen->list, width);
	fill_footer(footer, screen, width, height);

	int top = (int)header->len, bottom = height - (int)footer->len;
	for (int y = 0; y < top; y++)
		terminal_line(y, BAR_NONE, header->pdata[y]);
	draw_table(screen, top, bottom - top, width);
	for (int y = bottom; y < height; y++)
		terminal_line(y, BAR_NONE, footer->pdata[y - bottom]);
	terminal_show(screen->is_typing ? styled_width(footer->pdata[footer->len - 1]) : -1);
}

static void take_rows(struct host_scan *scan, struct host_list *list)
{
	host_list_set_rows(list, host_scan_rows(scan, &list->totals));
}

static int run_screen(struct host_screen *screen, struct host_scan *scan, int quit_fd,
		      struct error *err)
{
	enum {
		KEYS,
		SIGNALS,
		NEWS,
		QUIT
	};
	struct pollfd fds[] = {
		[KEYS] = { STDIN_FILENO, POLLIN, 0 },
		[SIGNALS] = { terminal_signal_fd(), POLLIN, 0 },
		[NEWS] = { host_scan_fd(scan), POLLIN, 0 },
		[QUIT] = { quit_fd, POLLIN, 0 },
	};

	take_rows(scan, screen->list);
	while (!screen->is_done) {
		draw(screen);
		if (poll(fds, G_N_ELEMENTS(fds), -1) < 0) {
			if (errno == EINTR)
				continue;
			return error_errno(err, -errno, "waiting for a key");
		}
		if (fds[QUIT].revents || fds[KEYS].revents & ~POLLIN)
			break;
		if (fds[SIGNALS].revents)
			terminal_handle_signals();
		/* Keys first: they were meant for what is on screen now. */
		for (int key; !screen->is_done && (key = terminal_read_key()) != KEYBOARD_NONE;)
			handle_key(screen, key);
		if (fds[NEWS].revents)
			take_rows(scan, screen->list);
	}
	return screen->has_chosen;
}

int host_screen_choose(struct host_scan *scan, struct host_list *list, const char *message,
		       const struct top_options *options, struct error *err)
{
	console_wait(STDERR_FILENO, CONSOLE_PATIENCE_MS);
	int rc = terminal_open(options->report.color, err);
	if (rc < 0)
		return rc;

	g_autoptr(GString) input = g_string_new(NULL);
	g_autofree char *printable = message ? text_printable(message) : NULL;
	struct host_screen screen = {
		.list = list,
		.input = input,
		.message = message ? g_strconcat(CAUTION, printable, NULL) : NULL,
	};

	rc = run_screen(&screen, scan, options->quit_fd, err);
	terminal_close();
	g_free(screen.message);
	return rc;
}
