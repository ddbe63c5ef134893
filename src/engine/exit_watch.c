#include "engine/exit_watch.h"

#include <glib-unix.h>
#include <sys/signalfd.h>

#include "base/clock.h"
#include "engine/leak_check.h"
#include "engine/resolver.h"
#include "proc/escort.h"

struct exit_watch {
	struct roster *roster;
	struct family *family;
	GMainContext *context;
	int signal_fd;
};

struct errand {
	struct exit_watch *watch;
	enum escort_news news;
	uint32_t pid;
};

static void serve(struct exit_watch *watch);

static gboolean run_errand(void *argument)
{
	const struct errand *errand = argument;
	struct roster *roster = errand->watch->roster;
	struct target *target = roster_find_pid(roster, errand->pid);

	if (errand->news == ESCORT_LOADED) {
		escort_proceed(errand->pid);
	} else {
		if (target)
			leak_check_run(roster, target, true);
		escort_end(errand->pid);
	}
	serve(errand->watch);
	return G_SOURCE_REMOVE;
}

/* The errand goes behind all news of the process so far, such as an exec or a new allocator. */
static void run_after_news(struct errand errand)
{
	struct engine *engine = errand.watch->roster->engine;
	drain_call(engine->drain, NULL, NULL);
	resolver_sync(engine->resolver);

	g_autoptr(GSource) source = g_idle_source_new();
	g_source_set_priority(source, G_PRIORITY_DEFAULT);
	g_source_set_callback(source, run_errand, g_memdup2(&errand, sizeof(errand)), g_free);
	g_source_attach(source, errand.watch->context);
}

static void meet_child(struct exit_watch *watch, uint32_t pid)
{
	if (watch->roster->targets->len)
		family_add_held(watch->family, pid);
	if (roster_find_pid(watch->roster, pid))
		escort_begin(pid, true);
	else
		escort_decline(pid);
}

static void serve(struct exit_watch *watch)
{
	uint32_t pid;

	for (enum escort_news news; (news = escort_next(&pid));) {
		if (news == ESCORT_CHILD)
			meet_child(watch, pid);
		else
			run_after_news((struct errand){ watch, news, pid });
	}
}

static gboolean take_signal(int fd, GIOCondition condition G_GNUC_UNUSED, void *watch)
{
	struct signalfd_siginfo info;

	if (read(fd, &info, sizeof(info)) > 0 && info.ssi_code != CLD_TRAPPED &&
	    info.ssi_code != CLD_STOPPED)
		escort_reap();
	serve(watch);
	return G_SOURCE_CONTINUE;
}

struct exit_watch *exit_watch_new(struct roster *roster, struct family *family,
				  GMainContext *context, uint32_t pid)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);

	struct exit_watch *watch = g_new(struct exit_watch, 1);
	*watch = (struct exit_watch){ roster, family, context,
				      signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK) };
	g_autoptr(GSource) source = g_unix_fd_source_new(watch->signal_fd, G_IO_IN);
	g_source_set_callback(source, G_SOURCE_FUNC(take_signal), watch, NULL);
	g_source_attach(source, context);

	escort_begin(pid, roster->engine->options->follow_forks);
	return watch;
}

void exit_watch_free(struct exit_watch *watch)
{
	if (watch)
		auto_close(&watch->signal_fd);
	g_free(watch);
}

void exit_watch_tick(struct exit_watch *watch)
{
	if (!watch)
		return;
	escort_reap();
	serve(watch);
}
