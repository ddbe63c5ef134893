#include "top/actions.h"

#include "report/look_facts.h"
#include "top/prompt.h"
#include "top/save.h"

/* For a request whose list starts afresh. */
static void send_new_list(struct screen *screen)
{
	screen->selection = (struct row_selection){ 0 };
	screen->page = PAGE_NONE;
	screen_send_request(screen);
}

static void set_search(struct screen *screen, const char *search)
{
	g_free((char *)screen->request.listing.search);
	screen->request.listing.search = search && *search ? g_strdup(search) : NULL;
}

static void clear_search(struct screen *screen)
{
	set_search(screen, NULL);
	screen_send_request(screen);
}

/* A search for a name means nothing among threads, sizes or processes, nor theirs elsewhere. */
static bool searches_frames(enum view view)
{
	return view_table[view].view->has_stacks || view_table[view].view->function;
}

static void show_view(struct screen *screen, int view)
{
	if (!searches_frames(view) || !searches_frames(screen->request.listing.options.view))
		set_search(screen, NULL);
	screen->request.listing.options.view = view;
	screen->request.picks_view = false;
	screen->can_go_back = false;
	send_new_list(screen);
}

static void cycle_view(struct screen *screen, int step)
{
	int view = screen->request.listing.options.view;

	do
		view = (view + VIEW_COUNT + step) % VIEW_COUNT;
	while (!screen_offers(screen, view));
	show_view(screen, view);
}

static void sort_by(struct screen *screen, int metric)
{
	screen->request.listing.options.sort = metric;
	send_new_list(screen);
}

static void cycle_sort(struct screen *screen, int step)
{
	int count = (int)metric_count();
	sort_by(screen, ((int)screen->request.listing.options.sort + count + step) % count);
}

static void move_lines(struct screen *screen, int lines)
{
	if (screen->page)
		screen->page_scroll = CLAMP((int64_t)screen->page_scroll + lines, 0, INT_MAX);
	else
		screen_select(screen, (int64_t)screen->selection.position + lines);
}

static void move_pages(struct screen *screen, int pages)
{
	move_lines(screen, pages * screen->body_height);
}

static void show_page(struct screen *screen, int page)
{
	screen->page = (int)screen->page == page ? PAGE_NONE : page;
	screen->page_scroll = 0;
}

static void choose_process(struct screen *screen, size_t index)
{
	screen->request.listing.process = index;
	screen->request.picks_process = false;
	screen->request.picks_view = true;
	g_hash_table_remove_all(screen->request.listing.opened);
}

static void cycle_process(struct screen *screen, int step)
{
	const struct listing *listing = screen_listing(screen);
	if (!listing)
		return;

	size_t count = listing->snapshot->processes->len;
	choose_process(screen, (screen->request.listing.process + count + step) % count);
	send_new_list(screen);
}

static void open_stacks(struct screen *screen, const char *search)
{
	screen->can_go_back = true;
	screen->previous_view = screen_listing(screen)->request.options.view;
	screen->previous_selection = screen->selection;
	g_free(screen->previous_search);
	screen->previous_search = g_strdup(screen->request.listing.search);

	set_search(screen, search);
	screen->request.listing.options.view = VIEW_STACKS;
	send_new_list(screen);
}

static void open_row(struct screen *screen, int unused G_GNUC_UNUSED)
{
	const struct listing *listing = screen_listing(screen);
	const struct row *row = screen_selected(screen);

	if (screen->page || !row) {
		screen->page = PAGE_NONE;
		return;
	}
	screen_select(screen, (int64_t)screen->selection.position);
	if (listing->view->has_stacks) {
		show_page(screen, PAGE_STACK);
	} else if (listing->view->details) {
		show_page(screen, PAGE_DETAILS);
	} else if (listing->view->function) {
		g_autofree char *search =
			g_strdup_printf("\"%s\"", listing->view->function(listing, row)->name);
		open_stacks(screen, search);
	} else if (listing_is(listing, VIEW_PROCESSES)) {
		choose_process(screen, row->index);
		open_stacks(screen, NULL);
	}
}

static void go_back(struct screen *screen, int unused G_GNUC_UNUSED)
{
	if (screen->page) {
		screen->page = PAGE_NONE;
	} else if (screen->can_go_back) {
		screen->can_go_back = false;
		screen->request.listing.options.view = screen->previous_view;
		screen->selection = screen->previous_selection;
		set_search(screen, screen->previous_search);
		screen_send_request(screen);
	} else if (screen->request.listing.search) {
		clear_search(screen);
	} else if (screen->options->returns_to_list) {
		/* One Escape too many would lose all that was recorded. */
		screen_say(screen, "d detaches, and goes back to the list of processes.");
	}
}

static void select_parent(struct screen *screen)
{
	size_t position = screen->selection.position;
	uint32_t depth = screen_selected(screen)->depth;

	while (depth && position && listing_row(screen_listing(screen), position)->depth >= depth)
		position--;
	screen_select(screen, (int64_t)position);
}

/* Left and Right fold a tree, and elsewhere go out and in. */
static void go_sideways(struct screen *screen, int inwards)
{
	const struct row *row = screen_selected(screen);
	bool in_tree = !screen->page && row && screen_listing(screen)->view->is_tree;

	if (in_tree && row->fold == (inwards ? ROW_CLOSED : ROW_OPEN)) {
		g_hash_table_insert(screen->request.listing.opened, GSIZE_TO_POINTER(row->key),
				    GINT_TO_POINTER(inwards));
		screen_select(screen, (int64_t)screen->selection.position);
		screen_send_request(screen);
	} else if (in_tree && inwards) {
		move_lines(screen, row->fold == ROW_OPEN);
	} else if (in_tree) {
		select_parent(screen);
	} else if (!inwards) {
		go_back(screen, 0);
	} else if (!screen->page) {
		open_row(screen, 0);
	}
}

static void search_edited(struct screen *screen)
{
	set_search(screen, screen->input->str);
	send_new_list(screen);
}

static void search(struct screen *screen, int unused G_GNUC_UNUSED)
{
	static const struct prompt prompt = { "Search: ", search_edited, NULL, clear_search };

	screen->page = PAGE_NONE;
	if (screen->request.listing.options.view == VIEW_SIZES)
		screen_say(screen, "Sizes have no names to search.");
	else
		prompt_open(screen, &prompt, screen->request.listing.search);
}

/* Keeps the moment that is on screen, or lets it go. */
static void toggle_kept(struct screen *screen, struct feed_update **kept)
{
	struct feed_update *before = *kept;

	*kept = before || !screen->rendered ? NULL : feed_update_ref(screen->rendered->update);
	feed_update_unref(before);
	screen_send_request(screen);
}

static void toggle_pause(struct screen *screen, int unused G_GNUC_UNUSED)
{
	toggle_kept(screen, &screen->request.frozen);
}

static void toggle_mark(struct screen *screen, int unused G_GNUC_UNUSED)
{
	screen->selection = (struct row_selection){ 0 };
	toggle_kept(screen, &screen->request.mark);
}

static void toggle_wrappers(struct screen *screen, int unused G_GNUC_UNUSED)
{
	bool *full_stacks = &screen->request.listing.options.full_stacks;

	*full_stacks = !*full_stacks;
	screen_say(screen, *full_stacks ? "Wrappers are shown." : "Wrappers are folded.");
	screen_send_request(screen);
}

static void toggle_total(struct screen *screen, int unused G_GNUC_UNUSED)
{
	screen->request.listing.by_total = !screen->request.listing.by_total;
	show_view(screen, VIEW_FUNCTIONS);
}

static void judge_look(struct screen *screen)
{
	/* Only the service has both kinds, and it would stop just those that it probes. */
	if (!all_are_looks_alone(screen_listing(screen)->snapshot)) {
		screen_say(screen,
			   "This process is not probed. heapwatch inspect --leaks judges it.");
	} else if (feed_judge_look(screen->feed)) {
		if (screen->request.listing.options.view != VIEW_HOLDERS)
			show_view(screen, VIEW_TYPES);
		screen_say(screen, "The next look checks for leaks.");
	} else {
		screen_say(screen, "No more looks will come. heapwatch inspect --leaks judges a "
				   "running process.");
	}
}

static void scan_leaks(struct screen *screen, int unused G_GNUC_UNUSED)
{
	if (!screen_offers(screen, VIEW_LEAKS)) {
		judge_look(screen);
		return;
	}
	show_view(screen, VIEW_LEAKS);
	screen_say(screen, feed_scan_leaks(screen->feed)
				   ? "Scanning for leaks."
				   : "The run has ended, so there is nothing to scan.");
}

static void save(struct screen *screen, int unused G_GNUC_UNUSED)
{
	save_ask(screen);
}

static void redraw(struct screen *screen G_GNUC_UNUSED, int unused G_GNUC_UNUSED)
{
	terminal_repaint();
}

static void quit(struct screen *screen, int unused G_GNUC_UNUSED)
{
	screen->quit = true;
}

static void detach(struct screen *screen, int unused G_GNUC_UNUSED)
{
	screen->quit = screen->went_back = screen->options->returns_to_list;
}

/* clang-format off */
const struct action actions[] = {
	{ { KEYBOARD_UP, 'k' }, -1, "Up Down k j",
	  "move; also PgUp, PgDn, Home and End", move_lines },
	{ { KEYBOARD_DOWN, 'j' }, 1, NULL, NULL, move_lines },
	{ { KEYBOARD_PAGE_UP, CONTROL('b') }, -1, NULL, NULL, move_pages },
	{ { KEYBOARD_PAGE_DOWN, CONTROL('f') }, 1, NULL, NULL, move_pages },
	{ { KEYBOARD_HOME }, -INT_MAX, NULL, NULL, move_lines },
	{ { KEYBOARD_END }, INT_MAX, NULL, NULL, move_lines },
	{ { KEYBOARD_ENTER }, 0, "Enter",
	  "all about the row; or the stacks of a function or process", open_row },
	{ { KEYBOARD_ESCAPE, KEYBOARD_BACKSPACE }, 0, "Esc",
	  "go back, or clear the search", go_back },
	{ { KEYBOARD_LEFT }, false, "Left Right",
	  "close or open a branch of the tree or the holders", go_sideways },
	{ { KEYBOARD_RIGHT }, true, NULL, NULL, go_sideways },
	{ { '\t' }, 1, "Tab, 1 to 9", "choose the view", cycle_view },
	{ { KEYBOARD_BACK_TAB }, -1, NULL, NULL, cycle_view },
	{ { 's', '>' }, 1, "s S", "sort by the next or the previous metric", cycle_sort },
	{ { 'S', '<' }, -1, NULL, NULL, cycle_sort },
	{ { 'o' }, 0, "o", "rank functions by their own share or by their total", toggle_total },
	{ { '/' }, 0, "/",
	  "search names, files and modules; \"name\" is a whole name", search },
	{ { 'f' }, 0, "f", "show or fold wrappers such as operator new", toggle_wrappers },
	{ { ']' }, 1, "[ ]", "the previous or the next process", cycle_process },
	{ { '[' }, -1, NULL, NULL, cycle_process },
	{ { 'p', ' ' }, 0, "p Space", "pause the screen; profiling goes on", toggle_pause },
	{ { 'm' }, 0, "m", "mark this moment and show what changes; again to clear", toggle_mark },
	{ { 'c' }, 0, "c", "check for leaks, which stops the target briefly", scan_leaks },
	{ { 'w' }, 0, "w", "save a report", save },
	{ { 'i' }, PAGE_SUMMARY, "i", "the whole summary, with warnings and notices", show_page },
	{ { '?', 'h', KEYBOARD_F1 }, PAGE_HELP, "? h F1", "this help", show_page },
	{ { CONTROL('l') }, 0, NULL, NULL, redraw },
	{ { 'd' }, 0, "d", "detach, and go back to the list of processes", detach },
	{ { 'q', 'Q' }, 0, "q Ctrl-C", "quit", quit },
	{ { 0 }, 0, NULL, NULL, NULL },
};
/* clang-format on */

void action_handle_key(struct screen *screen, int key)
{
	for (const struct action *action = actions; action->run; action++) {
		for (size_t i = 0; i < G_N_ELEMENTS(action->keys); i++) {
			if (action->keys[i] == key)
				action->run(screen, action->argument);
		}
	}
	for (int view = 0; view < VIEW_COUNT; view++) {
		if (view_table[view].key == key)
			show_view(screen, view);
	}
	for (int metric = 0; metric_figure(metric); metric++) {
		if (metric_figure(metric)->sort_key == key)
			sort_by(screen, metric);
	}
}
