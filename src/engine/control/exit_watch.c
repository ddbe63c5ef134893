#include "engine/control/exit_watch.h"

#include <glib-unix.h>
#include <sys/signalfd.h>

#include "base/clock.h"
#include "engine/control/leak_check.h"
#include "ptrace/exit_tracer.h"
#include "ptrace/wakeups.h"

struct exit_watch {
	struct target_list *list;
	struct family *family;
	struct wakeups *wakeups;
	int signal_fd;
};

/* It goes behind all that is known of the process so far, such as an exec or a new allocator. */
static void post_stop(const struct exit_watch *watch, enum exit_tracer_event event, uint32_t pid)
{
	const struct control_parts *parts = watch->list->parts;
	enum control_message_kind kind =
		event == TRACEE_LOADED ? CONTROL_TRACEE_LOADED : CONTROL_TRACEE_EXITING;

	wait_for_stacks(parts->drain, parts->resolver);
	control_post(parts->mailbox, (struct control_message){ kind, .pid = pid });
}

static void meet_child(struct exit_watch *watch, uint32_t pid)
{
	if (watch->list->targets->len)
		family_add_unreported(watch->family, pid);
	if (target_list_find_pid(watch->list, pid))
		exit_tracer_begin(pid, true, wakeups_latest_calls(watch->wakeups));
	else
		exit_tracer_decline(pid);
}

static void serve(struct exit_watch *watch)
{
	uint32_t pid;

	for (enum exit_tracer_event event; (event = exit_tracer_next(&pid));) {
		if (event == TRACEE_CHILD)
			meet_child(watch, pid);
		else
			post_stop(watch, event, pid);
	}
}

void exit_watch_resume(struct exit_watch *watch, const struct control_message *message)
{
	struct target *target = target_list_find_pid(watch->list, message->pid);

	if (message->kind == CONTROL_TRACEE_LOADED && target) {
		exit_tracer_proceed(message->pid);
	} else {
		if (target)
			leak_check_run(watch->list, target, true);
		exit_tracer_end(message->pid);
	}
	serve(watch);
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

int exit_watch_new(struct target_list *list, struct family *family, struct error *err,
		   struct exit_watch **out)
{
	struct wakeups *wakeups;
	int rc = wakeups_load(err, &wakeups);
	if (rc == 0)
		*out = NEW(struct exit_watch, list, family, wakeups, -1);
	return rc;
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
	g_source_attach(signals, watch->list->parts->mailbox->context);

	g_autoptr(GSource) alarms = g_source_new(&alarm_functions, sizeof(GSource));
	g_source_set_callback(alarms, NULL, watch, NULL);
	g_source_attach(alarms, watch->list->parts->mailbox->context);

	exit_tracer_begin(pid, watch->list->parts->options->follow_forks,
			  wakeups_latest_calls(watch->wakeups));
}

void exit_watch_free(struct exit_watch *watch)
{
	auto_close(&watch->signal_fd);
	wakeups_free(watch->wakeups);
	g_free(watch);
}

void exit_watch_tick(struct exit_watch *watch)
{
	exit_tracer_reap();
	serve(watch);
}
