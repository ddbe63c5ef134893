#include "top/screen.h"

#include "base/clock.h"
#include "report/look_facts.h"

#define MESSAGE_NS (8 * NS_PER_S)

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

bool screen_offers(const struct screen *screen, enum view view)
{
	const struct listing *listing = screen_listing(screen);

	return !listing || !is_look_alone(listing->process) || view == VIEW_PROCESSES ||
	       view_table[view].view->is_of_look;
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

	/* A view for an earlier request would show only for a moment, and lose the selection. */
	if (screen->rendered && rendered->request_number != screen->request_number) {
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
		if (screen->request.listing.options.view != listing->request.options.view)
			screen->layout = (struct column_layout){ 0 };
		screen->request.listing.options.view = listing->request.options.view;
		follow_selection(&screen->selection, listing);
	}
	rendered_view_free(screen->rendered);
	screen->rendered = rendered;
	terminal_repaint();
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
