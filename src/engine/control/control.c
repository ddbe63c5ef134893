#include "engine/control/control.h"

#include <sys/eventfd.h>

#include "base/clock.h"
#include "engine/control/exit_watch.h"
#include "engine/control/facts.h"
#include "engine/control/leak_check.h"
#include "engine/control/missed_events.h"
#include "engine/control/pacer.h"
#include "engine/control/page_faults.h"
#include "engine/control/residency.h"
#include "engine/control/slowdown.h"
#include "ptrace/pending_detach.h"

#define TICK_MS 100
#define TICKS_PER_CHECK 5

struct control {
	struct control_parts parts;
	GThread *thread;
	struct target_list list;
	struct family *family;
	struct missed_events *missed;
	struct exit_watch *exit_watch; /* or NULL */
	uint64_t ticks;
	uint64_t stop_at_ns; /* or 0 */
	bool begun;
	bool is_stopping;
};

static void scan_leaks(struct control *control, uint32_t pid, bool is_last)
{
	FOR_EACH_POINTER(struct target, target, control->list.targets) {
		if (!pid || target->probed.pid == pid)
			leak_check_run(&control->list, target, is_last);
	}
}

static void serve_halts(struct control *control)
{
	g_autoptr(GArray) halts = guards_take_halts(control->parts.collection.ebpf);

	FOR_EACH(const struct halt, halt, halts) {
		struct target *target = target_list_find_pid(&control->list, halt->pid);
		probing_serve_halt(&control->parts.collection, halt,
				   target ? &target->probed : NULL);
	}
}

static void tell_if_ended(const struct control *control)
{
	if (control->list.has_ended && !look_schedule_is_awaited(control->list.looks))
		eventfd_write(control->parts.ended_fd, 1);
}

static void end(struct control *control)
{
	serve_halts(control);
	missed_events_check(control->missed);
	if (control->parts.options->leaks && !control->is_stopping)
		scan_leaks(control, 0, true);
	facts_read_cgroups(&control->list);
	target_list_end(&control->list);
	eventfd_write(control->parts.detached_fd, 1);
	tell_if_ended(control);
}

static void end_if_idle(struct control *control)
{
	const struct engine_options *options = control->parts.options;

	if (control->list.targets->len || !control->begun || control->list.has_ended ||
	    options->resident)
		return;
	if (look_schedule_goes_on_alone(control->list.looks)) {
		/* Every system call pays for them, and only a followed child could still need them.
		 */
		if (!options->follow_forks)
			ebpf_leave_tracepoints(control->parts.collection.ebpf);
		return;
	}
	family_catch_up(control->family);
	if (!control->list.targets->len)
		end(control);
}

static void check_target(struct control *control, struct target *target)
{
	/* Its record tells of this, after any earlier ones, unless the ring was full. */
	if (process_has_ended(target->probed.process)) {
		if (target->ticks_since_end++)
			target_list_remove(&control->list, target, END_EXITED);
		return;
	}

	target_tell_resolver(target, RESOLVER_POLL);
	residency_advance(target, control->list.targets->len);
	page_faults_report_misses(target);
	slowdown_read(control->list.targets, target);
	pacer_tick(target, control->list.targets->len);
	if (control->ticks % TICKS_PER_CHECK)
		return;
	if (slowdown_judge(target)) {
		probing_verify(&target->probed);
		return;
	}
	if (control->parts.options->leaks)
		leak_check_run(&control->list, target, true);
	target_list_remove(&control->list, target, END_BUDGET);
}

static gboolean tick(void *argument)
{
	struct control *control = argument;
	struct ebpf *ebpf = control->parts.collection.ebpf;
	pending_detach_release();
	if (control->exit_watch)
		exit_watch_tick(control->exit_watch);
	if (control->stop_at_ns && clock_now_ns() >= control->stop_at_ns)
		end(control);
	if (control->list.has_ended)
		return G_SOURCE_REMOVE;

	control->ticks++;
	serve_halts(control);
	missed_events_check(control->missed);
	links_close(ebpf->closer, ebpf->calibration_links);
	readings_post_all(&control->parts, control->list.targets, READ_MEMORY);
	for (guint i = control->list.targets->len; i-- > 0;)
		check_target(control, control->list.targets->pdata[i]);
	family_tick(control->family);
	if (control->ticks % TICKS_PER_CHECK == 0)
		family_catch_up(control->family);
	look_schedule_advance(control->list.looks);
	end_if_idle(control);
	return G_SOURCE_CONTINUE;
}

static int add(struct control *control, uint32_t pid, struct error *err)
{
	if (target_list_find_pid(&control->list, pid))
		return 0;

	int rc = target_list_add(&control->list, pid, true, err);
	if (rc == 0 && control->begun)
		look_schedule_want_first(control->list.looks, target_list_newest(&control->list));
	return rc;
}

static void begin(struct control *control)
{
	GPtrArray *targets = control->list.targets;
	uint64_t duration_ns = control->parts.options->duration_ns;

	for (guint i = 0, named = targets->len; i < named; i++)
		family_add_running(control->family, targets->pdata[i]);
	FOR_EACH_POINTER(const struct target, target, targets) {
		target_list_announce(target);
		if (!target->image->image.from_start)
			look_schedule_want_first(control->list.looks, target);
	}
	look_schedule_advance(control->list.looks);

	facts_read_cgroups(&control->list);
	control->begun = true;
	g_autoptr(GSource) timer = g_timeout_source_new(TICK_MS);
	g_source_set_callback(timer, tick, control, NULL);
	g_source_attach(timer, control->parts.mailbox->context);
	if (duration_ns)
		control->stop_at_ns = clock_now_ns() + duration_ns;
}

static int launch(struct control *control, struct launch *command, struct error *err)
{
	int rc = launch_hold(command, err);
	if (rc < 0)
		return rc;
	if (control->parts.options->leaks)
		rc = exit_watch_new(&control->list, control->family, err, &control->exit_watch);
	if (rc == 0)
		rc = add(control, command->pid, err);
	if (rc < 0) {
		launch_abandon(command->pid);
		return rc;
	}

	begin(control);
	if (control->exit_watch)
		exit_watch_begin(control->exit_watch, command->pid);
	else
		launch_release(command->pid);
	return 0;
}

/* For a message that says what has happened to an image. */
static void follow(struct control *control, const struct control_message *message)
{
	struct image_facts *image = image_table_find(&control->list.images, message->id);
	struct target *target = target_list_find_image(&control->list, image);

	if (message->kind == CONTROL_FORKED) {
		family_add_forked(control->family, image, message->pid, message->time_ns);
	} else if (!target || control->list.has_ended) {
		return;
	} else if (message->kind == CONTROL_CALLED_EXEC) {
		target_list_follow_execs(&control->list, target);
	} else if (message->kind == CONTROL_EXITED) {
		missed_events_check(control->missed);
		target_list_remove(&control->list, target, END_EXITED);
	} else if (message->kind == CONTROL_ANCHOR_EXITED) {
		probing_after_anchor_exit(&target->probed, message->time_ns);
	} else {
		probing_add(&target->probed, &message->code);
	}
}

static void detach(struct control *control, uint32_t pid)
{
	struct target *target = target_list_find_pid(&control->list, pid);
	if (target)
		target_list_remove(&control->list, target, END_DETACHED);
}

static void forget(struct control *control, uint32_t id)
{
	struct image_facts *image = image_table_find(&control->list.images, id);
	family_forget(control->family, image);
	target_list_forget(&control->list, image);
}

static void read_message(struct control *control, struct control_message *message)
{
	switch (message->kind) {
	case CONTROL_FORKED:
	case CONTROL_CALLED_EXEC:
	case CONTROL_EXITED:
	case CONTROL_ANCHOR_EXITED:
	case CONTROL_MAPPED_ALLOCATOR:
		follow(control, message);
		end_if_idle(control);
		break;
	case CONTROL_HALTED:
		serve_halts(control);
		end_if_idle(control);
		break;
	case CONTROL_TRACEE_LOADED:
	case CONTROL_TRACEE_EXITING:
		exit_watch_resume(control->exit_watch, message);
		break;
	case CONTROL_LOOKED:
		look_schedule_take_answer(control->list.looks);
		tell_if_ended(control);
		break;
	case CONTROL_SKIP_LOOKS:
		look_schedule_skip(control->list.looks);
		tell_if_ended(control);
		break;
	case CONTROL_LOOK_PROGRESS:
		message->progress = look_schedule_progress(control->list.looks);
		message->is_judging = look_schedule_is_judging(control->list.looks);
		break;
	case CONTROL_ADD:
		message->rc = add(control, message->pid, message->err);
		break;
	case CONTROL_BEGIN:
		begin(control);
		break;
	case CONTROL_LAUNCH:
		message->rc = launch(control, message->launch, message->err);
		break;
	case CONTROL_DETACH:
		detach(control, message->pid);
		break;
	case CONTROL_SCAN_LEAKS:
		scan_leaks(control, message->pid, false);
		break;
	case CONTROL_END:
		end(control);
		break;
	case CONTROL_FACTS:
		readings_post_all(&control->parts, control->list.targets, READ_THREADS);
		message->facts = facts_gather(&control->list);
		break;
	case CONTROL_FORGET:
		forget(control, message->id);
		break;
	case CONTROL_STOP:
		control->is_stopping = true;
		look_schedule_skip(control->list.looks);
		end(control);
		guards_end(control->parts.collection.ebpf);
		serve_halts(control);
		break;
	}
}

/* The end can overtake a request for facts. Those are then final, and have to count the forks
 * that were reported after the request. */
static bool must_wait(const struct control *control, const struct control_message *message)
{
	return message->kind == CONTROL_FACTS && control->list.has_ended && !message->was_put_back;
}

static void *run(void *argument)
{
	struct control *control = argument;
	GAsyncQueue *queue = control->parts.mailbox->queue;
	GMainContext *context = control->parts.mailbox->context;
	thread_raise_priority();
	g_main_context_push_thread_default(context); /* see collect/deferral.h */

	/* Posting wakes the context. Each turn reads only the messages that were there at its
	 * start, so that a flood of them cannot keep the timer waiting for ever. */
	while (!control->is_stopping) {
		g_main_context_iteration(context, g_async_queue_length(queue) == 0);
		for (int left = g_async_queue_length(queue); left > 0; left--) {
			struct control_message *message = g_async_queue_pop(queue);
			if (must_wait(control, message)) {
				message->was_put_back = true;
				g_async_queue_push(queue, message);
			} else {
				read_message(control, message);
				message_finish(message, message->answered);
			}
		}
	}
	g_main_context_pop_thread_default(context);
	return NULL;
}

struct control *control_start(struct control_parts parts)
{
	struct control *control = NEW(struct control, .parts = parts);
	target_list_init(&control->list, &control->parts);
	control->family = family_new(&control->list);
	control->missed = missed_events_new(&control->list, control->family);
	control->thread = g_thread_new("control", run, control);
	return control;
}

void control_stop(struct control *control)
{
	control_post(control->parts.mailbox, (struct control_message){ .kind = CONTROL_STOP });
	g_thread_join(control->thread);
	g_clear_pointer(&control->exit_watch, exit_watch_free);
	g_free(control->missed);
	family_free(control->family);
	target_list_clear(&control->list);
	g_free(control);
}
