#include "engine/control/control.h"

#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "collect/probing.h"
#include "collect/uprobes/halts.h"
#include "engine/control/exit_watch.h"
#include "engine/control/facts.h"
#include "engine/control/family.h"
#include "engine/control/leak_check.h"
#include "engine/control/missed_events.h"
#include "engine/control/slowdown.h"
#include "engine/drain/dispatch.h"
#include "engine/resolver/resolver.h"
#include "ptrace/pending_detach.h"

#define TICK_MS 100
#define TICKS_PER_CHECK 5

struct control {
	struct engine *engine;
	GMainContext *context;
	GThread *thread;
	struct roster roster;
	struct family *family;
	struct missed_events *missed;
	struct exit_watch *exit_watch; /* or NULL */
	uint64_t ticks;
	uint64_t stop_at_ns; /* or 0 */
	bool begun;
	bool ended;
	bool quitting;
};

static void scan_leaks(struct control *control, uint32_t pid, bool is_last)
{
	for (guint i = 0; i < control->roster.targets->len; i++) {
		struct target *target = control->roster.targets->pdata[i];
		if (!pid || target->image->pid == pid)
			leak_check_run(&control->roster, target, is_last);
	}
}

static void end(struct control *control)
{
	halts_serve(&control->roster);
	missed_events_check(control->missed);
	if (control->engine->options->leaks && !control->quitting)
		scan_leaks(control, 0, true);
	facts_read_cgroups(&control->roster);
	roster_remove_all(&control->roster);
	control->ended = true;
	eventfd_write(control->engine->source.ended_fd, 1);
}

static void end_if_idle(struct control *control)
{
	if (control->roster.targets->len || !control->begun || control->ended ||
	    control->engine->options->resident)
		return;
	family_catch_up(control->family);
	if (!control->roster.targets->len)
		end(control);
}

static void check_target(struct control *control, struct target *target)
{
	/* Its record tells of this, after any earlier news, unless the ring was full. */
	if (process_has_ended(target->process)) {
		if (target->ticks_since_end++)
			roster_remove(&control->roster, target, END_EXITED);
		return;
	}

	resolver_poll(control->engine->resolver, target->image);
	slowdown_read(&control->roster, target);
	if (control->ticks % TICKS_PER_CHECK)
		return;
	if (slowdown_judge(target)) {
		probing_verify(target);
		return;
	}
	if (control->engine->options->leaks)
		leak_check_run(&control->roster, target, true);
	roster_remove(&control->roster, target, END_BUDGET);
}

static gboolean tick(void *argument)
{
	struct control *control = argument;
	struct ebpf *ebpf = control->engine->ebpf;
	pending_detach_release();
	exit_watch_tick(control->exit_watch);
	if (control->stop_at_ns && clock_now_ns() >= control->stop_at_ns)
		end(control);
	if (control->ended)
		return G_SOURCE_REMOVE;

	control->ticks++;
	halts_serve(&control->roster);
	missed_events_check(control->missed);
	links_close(ebpf->closer, ebpf->calibration_links);
	roster_post_readings(&control->roster, READ_MEMORY);
	for (guint i = control->roster.targets->len; i-- > 0;)
		check_target(control, control->roster.targets->pdata[i]);
	family_tick(control->family);
	if (control->ticks % TICKS_PER_CHECK == 0)
		family_catch_up(control->family);
	end_if_idle(control);
	return G_SOURCE_CONTINUE;
}

static gboolean stop(void *control)
{
	end(control);
	return G_SOURCE_REMOVE;
}

static void *run(void *argument)
{
	struct control *control = argument;
	thread_raise_priority();
	while (!control->quitting)
		g_main_context_iteration(control->context, TRUE);
	return NULL;
}

struct control *control_start(struct engine *engine)
{
	struct control *control = g_new0(struct control, 1);
	control->engine = engine;
	control->context = g_main_context_new();
	roster_init(&control->roster, engine);
	control->family = family_new(&control->roster);
	control->missed = missed_events_new(&control->roster, control->family);
	control->thread = g_thread_new("control", run, control);
	return control;
}

/* A request that its sender waits for. */
struct request {
	struct control *control;
	void (*serve)(struct request *request);
	struct completion completion;
	uint32_t pid;
	struct launch *launch;
	struct error *err;
	int rc;
	GArray *facts;
	GPtrArray *images;
};

static gboolean serve(void *argument)
{
	struct request *request = argument;
	request->serve(request);
	completion_signal(&request->completion);
	return G_SOURCE_REMOVE;
}

static void ask(struct control *control, struct request *request)
{
	request->control = control;
	g_main_context_invoke(control->context, serve, request);
	completion_wait(&request->completion);
}

static void serve_add(struct request *request)
{
	struct roster *roster = &request->control->roster;
	struct target *target;
	if (!roster_find_pid(roster, request->pid))
		request->rc =
			roster_add(roster, request->pid, ARRIVAL_NAMED, request->err, &target);
}

int control_add(struct control *control, uint32_t pid, struct error *err)
{
	struct request request = { .serve = serve_add, .pid = pid, .err = err };
	ask(control, &request);
	return request.rc;
}

static void serve_detach(struct request *request)
{
	struct roster *roster = &request->control->roster;
	struct target *target = roster_find_pid(roster, request->pid);
	if (target)
		roster_remove(roster, target, END_DETACHED);
}

void control_detach(struct control *control, uint32_t pid)
{
	ask(control, &(struct request){ .serve = serve_detach, .pid = pid });
}

static void serve_forget(struct request *request)
{
	struct control *control = request->control;

	for (guint i = 0; i < request->images->len; i++) {
		struct image *image = request->images->pdata[i];
		family_forget(control->family, image);
		g_ptr_array_remove(control->roster.entries, image->entry);
	}
	dispatch_forget(control->engine, request->images);
}

void control_forget(struct control *control, GPtrArray *images)
{
	ask(control, &(struct request){ .serve = serve_forget, .images = images });
}

static void serve_begin(struct request *request)
{
	struct control *control = request->control;
	GPtrArray *targets = control->roster.targets;
	uint64_t duration_ns = control->engine->options->duration_ns;

	for (guint i = 0, named = targets->len; i < named; i++)
		family_add_running(control->family, targets->pdata[i]);
	for (guint i = 0; i < targets->len; i++)
		roster_announce(targets->pdata[i]);

	facts_read_cgroups(&control->roster);
	control->begun = true;
	g_autoptr(GSource) timer = g_timeout_source_new(TICK_MS);
	g_source_set_callback(timer, tick, control, NULL);
	g_source_attach(timer, control->context);
	if (duration_ns)
		control->stop_at_ns = clock_now_ns() + duration_ns;
}

void control_begin(struct control *control)
{
	ask(control, &(struct request){ .serve = serve_begin });
}

static void serve_launch(struct request *request)
{
	struct control *control = request->control;

	request->rc = launch_hold(request->launch, request->err);
	if (request->rc < 0)
		return;
	if (control->engine->options->leaks)
		request->rc = exit_watch_new(&control->roster, control->family, control->context,
					     request->err, &control->exit_watch);
	if (request->rc == 0)
		serve_add(request);
	if (request->rc < 0) {
		launch_abandon(request->pid);
		return;
	}
	serve_begin(request);
	if (control->exit_watch)
		exit_watch_begin(control->exit_watch, request->pid);
	else
		launch_release(request->pid);
}

int control_launch(struct control *control, struct launch *launch, struct error *err)
{
	struct request request = {
		.serve = serve_launch, .pid = launch->pid, .launch = launch, .err = err
	};
	ask(control, &request);
	return request.rc;
}

void control_stop(struct control *control)
{
	g_main_context_invoke_full(control->context, G_PRIORITY_HIGH, stop, control, NULL);
}

static void serve_scan(struct request *request)
{
	scan_leaks(request->control, request->pid, false);
}

void control_scan_leaks(struct control *control, uint32_t pid)
{
	ask(control, &(struct request){ .serve = serve_scan, .pid = pid });
}

static gboolean scan_all(void *control)
{
	scan_leaks(control, 0, false);
	return G_SOURCE_REMOVE;
}

void control_scan_leaks_soon(struct control *control)
{
	g_main_context_invoke(control->context, scan_all, control);
}

static void serve_facts(struct request *request)
{
	struct control *control = request->control;
	roster_post_readings(&control->roster, READ_THREADS);
	request->facts = facts_gather(&control->roster, control->ended);
}

GArray *control_facts(struct control *control)
{
	struct request request = { .serve = serve_facts };
	ask(control, &request);
	return request.facts;
}

static void serve_quit(struct request *request)
{
	request->control->quitting = true;
	end(request->control);
	halts_end(&request->control->roster);
}

void control_quit(struct control *control)
{
	ask(control, &(struct request){ .serve = serve_quit });
	g_thread_join(control->thread);
}

void control_free(struct control *control)
{
	g_main_context_unref(control->context);
	exit_watch_free(control->exit_watch);
	missed_events_free(control->missed);
	family_free(control->family);
	roster_clear(&control->roster);
	g_free(control);
}

struct message {
	struct control *control;
	struct news news;
};

static void take_news(struct control *control, const struct news *news)
{
	if (news->kind == NEWS_FORK) {
		family_add_forked(control->family, news->image, news->child, news->time_ns);
		return;
	}

	struct target *target = roster_find_image(&control->roster, news->image);
	if (!target)
		return;

	if (news->kind == NEWS_EXIT)
		missed_events_check(control->missed);

	if (news->kind == NEWS_EXEC)
		roster_follow_execs(&control->roster, target);
	else if (news->kind == NEWS_EXIT)
		roster_remove(&control->roster, target, END_EXITED);
	else if (news->kind == NEWS_ANCHOR_EXIT)
		probing_after_anchor_exit(target, news->time_ns);
	else
		probing_add(target, &news->code);
}

static gboolean read_message(void *argument)
{
	const struct message *message = argument;
	if (message->news.kind == NEWS_HALT)
		halts_serve(&message->control->roster);
	else if (!message->control->ended)
		take_news(message->control, &message->news);
	else if (message->news.kind == NEWS_FORK)
		family_add_late(message->control->family, message->news.image, message->news.child,
				message->news.time_ns);
	end_if_idle(message->control);
	return G_SOURCE_REMOVE;
}

void control_tell(struct control *control, const struct news *news)
{
	struct message message = { control, *news };
	g_main_context_invoke_full(control->context, G_PRIORITY_DEFAULT, read_message,
				   g_memdup2(&message, sizeof(message)), g_free);
}
