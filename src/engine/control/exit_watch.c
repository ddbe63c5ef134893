#include "engine/control/exit_watch.h"

#include <glib-unix.h>
#include <sys/signalfd.h>

#include "base/clock.h"
#include "engine/control/leak_check.h"
#include "engine/resolver/resolver.h"
#include "ptrace/exit_tracer.h"
#include "ptrace/wakeups.h"

struct exit_watch {
	struct roster *roster;
	struct family *family;
	GMainContext *context;
	struct wakeups *wakeups;
	int signal_fd;
};

struct errand {
	struct exit_watch *watch;
	enum exit_tracer_event news;
	uint32_t pid;
};

static void serve(struct exit_watch *watch);

static gboolean run_errand(void *argument)
{
	const struct errand *errand = argument;
	struct roster *roster = errand->watch->roster;
	struct target *target = roster_find_pid(roster, errand->pid);

	if (errand->news == TRACEE_LOADED && target) {
		exit_tracer_proceed(errand->pid);
	} else {
		if (target)
			leak_check_run(roster, target, true);
		exit_tracer_end(errand->pid);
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
		exit_tracer_begin(pid, true, wakeups_latest_calls(watch->wakeups));
	else
		exit_tracer_decline(pid);
}

static void serve(struct exit_watch *watch)
{
	uint32_t pid;

	for (enum exit_tracer_event news; (news = exit_tracer_next(&pid));) {
		if (news == TRACEE_CHILD)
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
		exit_tracer_reap();
	serve(watch);
	return G_SOURCE_CONTINUE;
}

/* Whoever resumes a thread may set an alarm, so this asks before every wait. */
static gboolean alarm_is_due(GSource *source G_GNUC_UNUSED, int *timeout_ms)
{
	uint64_t alarm_ns = exit_tracer_next_alarm_ns(), now_ns = clock_now_ns();

	*timeout_ms = -1;
	if (alarm_ns > now_ns && alarm_ns != UINT64_MAX)
		*timeout_ms = (int)MIN((alarm_ns - now_ns + NS_PER_MS - 1) / NS_PER_MS, INT_MAX);
	return alarm_ns <= now_ns;
}

static gboolean take_alarm(GSource *source G_GNUC_UNUSED, GSourceFunc callback G_GNUC_UNUSED,
			   void *watch)
{
	serve(watch);
	return G_SOURCE_CONTINUE;
}

int exit_watch_new(struct roster *roster, struct family *family, GMainContext *context,
		   struct error *err, struct exit_watch **out)
{
	struct wakeups *wakeups;
	int rc = wakeups_load(err, &wakeups);
	if (rc < 0)
		return rc;

	*out = g_new(struct exit_watch, 1);
	**out = (struct exit_watch){ roster, family, context, wakeups, -1 };
	return 0;
}

void exit_watch_begin(struct exit_watch *watch, uint32_t pid)
{
	static GSourceFuncs alarm_functions = { .prepare = alarm_is_due, .dispatch = take_alarm };
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);

	watch->signal_fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	g_autoptr(GSource) signals = g_unix_fd_source_new(watch->signal_fd, G_IO_IN);
	g_source_set_callback(signals, G_SOURCE_FUNC(take_signal), watch, NULL);
	g_source_attach(signals, watch->context);

	g_autoptr(GSource) alarms = g_source_new(&alarm_functions, sizeof(GSource));
	g_source_set_callback(alarms, NULL, watch, NULL);
	g_source_attach(alarms, watch->context);

	exit_tracer_begin(pid, watch->roster->engine->options->follow_forks,
			  wakeups_latest_calls(watch->wakeups));
}

void exit_watch_free(struct exit_watch *watch)
{
	if (!watch)
		return;
	auto_close(&watch->signal_fd);
	wakeups_free(watch->wakeups);
	g_free(watch);
}

void exit_watch_tick(struct exit_watch *watch)
{
	if (!watch)
		return;
	exit_tracer_reap();
	serve(watch);
}
