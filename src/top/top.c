#include "top/top.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/console.h"
#include "base/log.h"
#include "report/formats/text.h"
#include "snapshot/look.h"
#include "top/actions.h"
#include "top/draw.h"
#include "top/prompt.h"
#include "top/save.h"

bool top_has_terminal(void)
{
	return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
}

static int print_snapshot(const struct snapshot *snapshot, const struct report_options *options,
			  bool is_last, struct error *err)
{
	g_autofree char *report = text_report_string(snapshot, options);
	if (!report)
		return error_errno(err, -ENOMEM, "printing a snapshot");

	g_autofree char *text = g_strconcat(report, is_last ? "" : "\n", NULL);
	while (!console_print(STDOUT_FILENO, text, strlen(text)) && is_last)
		console_wait(STDOUT_FILENO, CONSOLE_PATIENCE_MS);
	if (is_last)
		console_wait(STDOUT_FILENO, CONSOLE_PATIENCE_MS);
	return 0;
}

/* A reader that lags misses some. It stops early if they cannot be written. */
static int print_snapshots(struct source *source, const struct top_options *options,
			   struct error *err)
{
	for (bool is_last = false; !is_last && !console_error(STDOUT_FILENO);) {
		is_last = wait_for_next_snapshot(source, options->quit_fd, options->interval_ns) ||
			  source_has_ended(source, 0);

		AUTO(snapshot_unref) struct snapshot *snapshot = NULL;
		int rc = source->snapshot(source, err, &snapshot);
		if (rc == 0 && (is_last || !console_lags(STDOUT_FILENO)))
			rc = print_snapshot(snapshot, &options->report, is_last, err);
		if (rc < 0)
			return rc;
	}
	return 0;
}

/* The next look would take the judged one's place within a second, so the screen pauses on it. */
static void take_judged(struct screen *screen)
{
	struct feed_update *update = feed_take_judged(screen->feed);
	size_t index = screen->request.listing.process;

	if (!update)
		return;

	const struct look *look = index < update->snapshot->processes->len
					  ? snapshot_process(update->snapshot, index)->look
					  : NULL;
	if (!look || !(look->is_judged || look->stopped)) {
		feed_update_unref(update);
		screen_say(screen,
			   CAUTION "The process was not stopped, so nothing was judged." PLAIN
				   " Try heapwatch inspect --leaks.");
		return;
	}
	feed_update_unref(screen->request.frozen);
	screen->request.frozen = update;
	screen_send_request(screen);
	screen_say(screen, "Paused on the look that checked for leaks; p goes on.");
}

static int take_updates(struct screen *screen, struct error *err)
{
	eventfd_t count;
	eventfd_read(screen->notices.wake_fd, &count);

	const char *notice = notices_collect(&screen->notices);
	if (notice)
		screen_say(screen, CAUTION "%s", notice);

	take_judged(screen);

	struct rendered_view *rendered = NULL;
	int rc = feed_take(screen->feed, err, &rendered);
	if (rendered)
		screen_set_view(screen, rendered);
	return rc;
}

static void take_keys(struct screen *screen)
{
	for (int key; !screen->quit && (key = terminal_read_key()) != KEYBOARD_NONE;) {
		g_clear_pointer(&screen->message, g_free);
		if (!screen->prompt || !prompt_handle_key(screen, key))
			action_handle_key(screen, key);
	}
}

/* How long until the message is due to go; -1 if there is none. */
static int expire_message(struct screen *screen)
{
	uint64_t now_ns = clock_now_ns();

	if (now_ns >= screen->message_until_ns)
		g_clear_pointer(&screen->message, g_free);
	return screen->message ? (int)((screen->message_until_ns - now_ns) / NS_PER_MS) + 1 : -1;
}

static int run_screen(struct screen *screen, struct error *err)
{
	enum {
		KEYS,
		SIGNALS,
		UPDATES,
		QUIT
	};
	struct pollfd fds[] = {
		[KEYS] = { STDIN_FILENO, POLLIN, 0 },
		[SIGNALS] = { terminal_signal_fd(), POLLIN, 0 },
		[UPDATES] = { screen->notices.wake_fd, POLLIN, 0 },
		[QUIT] = { screen->options->quit_fd, POLLIN, 0 },
	};
	int rc = 0;

	while (rc == 0 && !screen->quit) {
		int timeout_ms = expire_message(screen);
		draw_screen(screen);
		if (poll(fds, G_N_ELEMENTS(fds), timeout_ms) < 0) {
			rc = errno == EINTR ? 0 : error_errno(err, -errno, "waiting for a key");
			continue;
		}
		if (fds[QUIT].revents || fds[KEYS].revents & ~POLLIN)
			break;
		if (fds[SIGNALS].revents)
			terminal_handle_signals();
		/* Keys first: they were meant for what is on screen now. */
		take_keys(screen);
		if (fds[UPDATES].revents)
			rc = take_updates(screen, err);
	}
	return rc;
}

int top_run(struct source *source, const struct top_options *options, struct error *err)
{
	if (!top_has_terminal())
		return print_snapshots(source, options, err);

	console_wait(STDERR_FILENO, CONSOLE_PATIENCE_MS);
	AUTO(close) int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (wake_fd < 0)
		return error_errno(err, -errno, "starting the full-screen view");
	if (terminal_open(options->report.color, err) < 0) {
		log_notice("%s. Printing plain snapshots.", err->text);
		return print_snapshots(source, options, err);
	}

	struct screen screen = {
		.options = options,
		.source = source,
		.request = { .listing = { .options = options->report,
					  .opened = g_hash_table_new(NULL, NULL) },
			     .picks_process = true,
			     .picks_view = true },
		.input = g_string_new(NULL),
	};
	notices_divert(&screen.notices, wake_fd);
	int rc = feed_start(source, options->interval_ns, &screen.request, wake_fd, err,
			    &screen.feed);
	if (rc == 0)
		rc = run_screen(&screen, err);

	/* The user gets the terminal back before anything is waited for. */
	terminal_close();
	notices_release(&screen.notices);
	save_finish(&screen);
	if (screen.feed)
		feed_stop(screen.feed);
	rendered_view_free(screen.rendered);
	view_request_clear(&screen.request);
	g_free(screen.previous_search);
	g_free(screen.message);
	g_string_free(screen.input, TRUE);
	return rc == 0 && screen.went_back ? TOP_WENT_BACK : rc;
}
