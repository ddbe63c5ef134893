#include "engine/control/target.h"

#include <sys/eventfd.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "engine/shared/python_setup.h"
#include "event_log/event_log.h"
#include "ptrace/exit_tracer.h"

static void post_event(const struct target *target, struct event event)
{
	drain_post(target->parts->drain,
		   (struct drain_message){ DRAIN_EVENT, target->image->image.id, .event = event });
}

void target_note_pause(const struct target *target, uint64_t began_ns)
{
	uint64_t now_ns = clock_now_ns();
	post_event(target, (struct event){ EVENT_PAUSE, .time_ns = now_ns,
					   .paused_ns = now_ns - began_ns });
}

void target_doubt_blocks(const struct target *target)
{
	uint64_t now = clock_now_ns();
	post_event(target,
		   (struct event){ EVENT_LOSS, .time_ns = now, .loss.uncertain_before_ns = now });
}

void target_tell_resolver(const struct target *target, enum resolver_message_kind kind)
{
	resolver_post(target->parts->resolver,
		      (struct resolver_message){ kind, .id = target->image->image.id });
}

static void take_blind_spell(struct probed_process *probed)
{
	target_doubt_blocks((struct target *)probed);
}

static void take_code(struct probed_process *probed, GArray *code_ranges)
{
	const struct target *target = (struct target *)probed;
	uint32_t image_number = target->image->image.number;

	/* The resolver does so too, but perhaps not before the first call is caught. */
	FOR_EACH(const struct code_range, range, code_ranges) {
		if (has_readable_python(range) && probed->shared->python_image != image_number)
			python_setup(probed->shared, image_number, range);
	}
	resolver_post(target->parts->resolver,
		      (struct resolver_message){ RESOLVER_CODE, target->image->image.id,
						 .code = g_array_ref(code_ranges) });
}

static void enter_image(struct target *target, struct image_facts *image)
{
	struct process *process = target->probed.process;
	struct process_snapshot *facts = image->probed.facts;
	uint32_t old_ppid = image->previous ? image->previous->probed.facts->ppid : 0;
	struct process_status status = { .ppid = old_ppid };
	g_auto(GStrv) cmdline = process_cmdline(process);

	target->image = image;
	target->probed.image = &image->probed;
	image->module_user = process;
	process_status(process, &status);
	facts->pid = image->image.pid;
	facts->ppid = status.ppid;
	facts->comm = g_strdup(image->image.exec.reported ? image->image.exec.comm : status.comm);
	/* After a further exec, /proc describes another program. */
	facts->cmdline = cmdline && probed_image_is_running(&target->probed)
				 ? MOVE(cmdline)
				 : g_strdupv((char *[]){ facts->comm, NULL });
	if (target->parts->options->log)
		event_log_name(target->parts->options->log, image->image.id, facts);
}

struct target *target_new(const struct control_parts *parts, uint32_t slot, struct process *process,
			  bool is_named)
{
	volatile struct hw_target *shared = &parts->collection.ebpf->targets[slot];
	struct target *target =
		NEW(struct target, .parts = parts, .memory_fd = -1,
		    .probed = { &parts->collection, process_ref(process), process_pid(process),
				slot, shared, .is_named = is_named });

	target->probed.on_code = take_code;
	target->probed.on_blind_spell = take_blind_spell;
	target->probed.attachments = g_ptr_array_new();
	parts->collection.ebpf->anchor_tids[slot] = 0;
	shared->salt = (uint64_t)g_random_int() << 32;
	shared->epoch = 0;
	shared->exit = 0;
	shared->go = (struct hw_go){ 0 };
	shared->image++;
	for (int i = 0; i < HW_LOSS_SETS; i++)
		target->losses_taken[i] = shared->losses[i];
	return target;
}

int target_begin(struct target *target, struct image_table *images, struct error *err)
{
	struct probed_process *probed = &target->probed;
	const struct engine_options *options = target->parts->options;
	struct process_status status = { 0 };
	process_status(probed->process, &status);

	struct image image = { .pid = probed->pid,
			       .slot = probed->slot,
			       .number = probed->shared->image,
			       .salt = probed->shared->salt,
			       .start_ns = clock_now_ns(),
			       .from_start = probed->is_named && options->coverage.from_start,
			       .had_threads = status.threads != 1 };
	struct drain_message request = { DRAIN_BIND, .bind = { image, probed->process } };
	uint32_t id = drain_ask(target->parts->drain, request).bind.image.id;

	int rc = ebpf_watch(probed->parts->ebpf, probed->slot, probed->pid, options->follow_forks);
	enter_image(target, image_table_find(images, id));
	if (rc < 0)
		return error_set(err, rc,
				 "the targets have over %d descendants, so no more can be watched; "
				 "watch fewer at once",
				 HW_MAX_FAMILY);
	return probing_begin(probed, err);
}

static void end_image(const struct target *target, struct process_end end, uint64_t time_ns)
{
	const struct engine_options *options = target->parts->options;
	const struct image *image = &target->image->image;

	target->image->probed.facts->end = end;
	target->image->ended_ns = time_ns;
	if (options->log) {
		g_autoptr(GArray) warnings = image_warnings(target->image, options);
		FOR_EACH(const struct warning, warning, warnings)
			event_log_warn(options->log, image->id, warning->text, time_ns);
	}
	post_event(target, (struct event){ EVENT_END, .time_ns = time_ns, .end = end });
	target_tell_resolver(target, RESOLVER_END);
	ebpf_forget_samples(target->parts->collection.ebpf, image->slot, image->number);
	eventfd_write(target->parts->departures_fd, 1);
}

void target_follow_exec(struct target *target)
{
	struct image_facts *next = target->image->next;

	if (!next->image.exec.reported) {
		PROBED_WARN(&target->probed, WARNING_LATE_EXEC);
		target_doubt_blocks(target);
	}
	end_image(target, (struct process_end){ END_EXEC, -1 }, next->image.start_ns);
	enter_image(target, next);
	/* It may end before the events are opened again. */
	next->probed.facts->has_touches = target->faults.events;
	if (!next->image.exec.reported)
		PROBED_WARN(&target->probed, WARNING_LATE_EXEC);
}

static struct process_end how_it_ended(const struct target *target, enum end_reason otherwise)
{
	uint32_t exit = target->probed.shared->exit;
	int status = (int)(exit & ~(HW_EXITED | HW_OOM));

	if (!exit)
		return (struct process_end){ otherwise, -1 };
	if (WIFSIGNALED(status))
		return (struct process_end){ exit & HW_OOM ? END_OOM : END_SIGNAL,
					     WTERMSIG(status) };
	return (struct process_end){ END_EXITED, WEXITSTATUS(status) };
}

void target_free(struct target *target, enum end_reason reason)
{
	end_image(target, how_it_ended(target, reason), clock_now_ns());
	exit_tracer_end(target->probed.pid);
	probing_detach(&target->probed);
	/* Not sooner, as its children inherit its gate. If BPF has seen it end, the pid may be a
	 * new descendant's by now. */
	if (!target->probed.shared->exit)
		ebpf_leave_family(target->parts->collection.ebpf, target->probed.pid);
	range_list_unref(target->residency.list);
	g_ptr_array_unref(target->probed.attachments);
	process_unref(target->probed.process);
	g_free(target);
}
