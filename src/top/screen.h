/* top/screen.h: the state of the full-screen view. */
#pragma once
#include "report/text/styled.h"
#include "top/feed.h"
#include "top/notices.h"
#include "top/options.h"
#include "top/terminal.h"

struct screen;

/* Something to read that takes the place of the list. */
enum page {
	PAGE_NONE,
	PAGE_STACK,
	PAGE_DETAILS,
	PAGE_SUMMARY,
	PAGE_HELP,
};

/* A line that the user is typing. */
struct prompt {
	const char *label;
	void (*edited)(struct screen *screen);
	bool (*accepted)(struct screen *screen); /* false keeps the prompt open */
	void (*cancelled)(struct screen *screen);
};

/* It stays on the first row until the user moves it, and then follows the row that was chosen. */
struct row_selection {
	bool is_held;
	uint64_t key;
	size_t position;
	size_t first_visible;
};

struct screen {
	const struct top_options *options;
	struct source *source;
	struct feed *feed;
	struct notices notices;
	bool quit;
	bool went_back; /* with `quit` */

	struct view_request request;
	uint64_t request_number;
	struct rendered_view *rendered; /* NULL until the first is ready */
	struct row_selection selection;
	struct column_layout layout; /* of the last list drawn */
	int body_height;	     /* how far a page key moves */

	/* Where Enter came from, for Escape to go back to. */
	bool can_go_back;
	enum view previous_view;
	struct row_selection previous_selection;
	char *previous_search;

	enum page page;
	int page_scroll;

	const struct prompt *prompt; /* or NULL */
	GString *input;
	bool may_overwrite;
	struct saving *saving;

	char *message; /* styled; shown above the keys */
	uint64_t message_until_ns;
};

void screen_set_view(struct screen *screen, struct rendered_view *rendered); /* takes it */
void screen_send_request(struct screen *screen);
void screen_say(struct screen *screen, const char *fmt, ...) __attribute__((format(printf, 2, 3)));
const struct listing *screen_listing(const struct screen *screen); /* either may be NULL */
const struct row *screen_selected(const struct screen *screen);
bool screen_offers(const struct screen *screen, enum view view); /* a look alone has only some */
void screen_select(struct screen *screen, int64_t position);	 /* and holds it */
