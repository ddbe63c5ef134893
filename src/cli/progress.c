#include "cli/progress.h"

#include <stdbool.h>
#include <sys/ioctl.h>

#include "base/console.h"
#include "base/log.h"
#include "base/text.h"

#define REDRAW_US (G_USEC_PER_SEC / 4)
#define WIPE "\r\033[K"
#define FULL_BAR "##########"
#define BAR_COLUMNS ((int)strlen(FULL_BAR))
/* For the prefix, the bar, the share and the time. */
#define FRAME_COLUMNS (33 + BAR_COLUMNS)

struct progress {
	char *task;
	int percent;			/* atomic; -1 if not known */
	double (*share)(void *context); /* or NULL; under the lock */
	void *context;
	GThread *thread; /* NULL without a terminal */
	GMutex lock;
	GCond changed;
	bool ended;
};

static void print(const char *text)
{
	console_print(STDERR_FILENO, text, strlen(text));
}

/* A line that wrapped could not be wiped. */
static void draw(struct progress *progress, int64_t seconds)
{
	struct winsize size = { 0 };
	ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
	long room = MAX((size.ws_col ?: 80) - FRAME_COLUMNS, 0);
	g_autofree char *task =
		g_utf8_substring(progress->task, 0, MIN(room, g_utf8_strlen(progress->task, -1)));
	int percent = progress->share ? (int)(100 * progress->share(progress->context))
				      : g_atomic_int_get(&progress->percent);
	int filled = CLAMP(percent, 0, 100) * BAR_COLUMNS / 100;
	g_autofree char *share = percent < 0 ? g_strdup("")
					     : g_strdup_printf("[%.*s%*s] %d%%, ", filled, FULL_BAR,
							       BAR_COLUMNS - filled, "", percent);

	g_autofree char *line = g_strdup_printf(WIPE "heapwatch: %s... %s%" G_GINT64_FORMAT "s",
						task, share, seconds);
	if (!console_lags(STDERR_FILENO))
		print(line);
}

static void *run(void *argument)
{
	struct progress *progress = argument;
	int64_t began_us = g_get_monotonic_time();
	int64_t due_us = began_us + G_USEC_PER_SEC;
	bool drawn = false;

	g_mutex_lock(&progress->lock);
	while (!progress->ended) {
		if (g_cond_wait_until(&progress->changed, &progress->lock, due_us))
			continue;
		int64_t now_us = g_get_monotonic_time();
		due_us = now_us + REDRAW_US;
		/* A job in the background has no business on the prompt's line. */
		pid_t foreground = tcgetpgrp(STDERR_FILENO);
		if (foreground > 0 && foreground != getpgrp())
			continue;
		draw(progress, (now_us - began_us) / G_USEC_PER_SEC);
		drawn = true;
	}
	g_mutex_unlock(&progress->lock);

	if (drawn)
		print(WIPE);
	return NULL;
}

static void print_notice(const char *line, void *context G_GNUC_UNUSED)
{
	g_autofree char *text = g_strdup_printf(WIPE "heapwatch: %s\n", line);
	print(text);
}

struct progress *progress_begin(const char *fmt, ...)
{
	va_list args;
	va_start(args, fmt);
	g_autofree char *task = g_strdup_vprintf(fmt, args);
	va_end(args);

	struct progress *progress = NEW(struct progress, text_printable(task), .percent = -1);
	if (isatty(STDERR_FILENO) && g_strcmp0(g_getenv("TERM"), "dumb") != 0) {
		log_divert(print_notice, NULL);
		progress->thread = g_thread_new("progress", run, progress);
	}
	return progress;
}

void progress_set(struct progress *progress, double share)
{
	g_atomic_int_set(&progress->percent, (int)(100 * share));
}

void progress_follow(struct progress *progress, double (*share)(void *context), void *context)
{
	g_mutex_lock(&progress->lock);
	progress->share = share;
	progress->context = context;
	g_mutex_unlock(&progress->lock);
}

void progress_end(struct progress *progress)
{
	if (progress->thread) {
		g_mutex_lock(&progress->lock);
		progress->ended = true;
		g_cond_signal(&progress->changed);
		g_mutex_unlock(&progress->lock);
		g_thread_join(progress->thread);
		log_divert(NULL, NULL);
	}
	g_free(progress->task);
	g_free(progress);
}
