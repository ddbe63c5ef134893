#include "engine/control/target.h"

#include <sys/eventfd.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/log.h"
#include "collect/probing.h"
#include "engine/control/facts.h"
#include "engine/drain/dispatch.h"
#include "engine/resolver/resolver.h"
#include "event_log/event_log.h"
#include "ptrace/exit_tracer.h"

/* A target that keeps losing its probes would otherwise add a sentence each time. */
#define MAX_WARNINGS 12

static void describe(struct target *target)
{
	const struct image *image = target->image;
	struct process_snapshot *facts = image->facts;
	struct process_status status = { .ppid = image->previous ? image->previous->facts->ppid
								 : 0 };
	g_auto(GStrv) cmdline = process_cmdline(target->process);

	process_status(target->process, &status);
	facts->pid = image->pid;
	facts->ppid = status.ppid;
	facts->comm = g_strdup(image->exec.reported ? image->exec.comm : status.comm);
	/* After a further exec, /proc describes another program. */
	facts->cmdline = cmdline && target->shared->image == image->number
				 ? MOVE(cmdline)
				 : g_strdupv((char *[]){ facts->comm, NULL });
	if (image->log)
		event_log_name(image->log, image->member, facts);
}

int target_new(struct engine *engine, uint32_t slot, struct process *process, bool from_start,
	       struct error *err, struct target **out)
{
	struct target *target = g_new0(struct target, 1);
	target->engine = engine;
	target->process = process_ref(process);
	target->slot = slot;
	target->attachments = g_ptr_array_new();

	volatile struct hw_target *shared = target->shared = &engine->ebpf->targets[slot];
	shared->salt = (uint64_t)g_random_int() << 32;
	shared->epoch = 0;
	shared->exit = 0;
	shared->image++;
	for (int i = 0; i < HW_LOSS_SETS; i++)
		target->losses_taken[i] = shared->losses[i];

	target->image = dispatch_bind(engine, slot, process, from_start);
	int rc =
		ebpf_watch(engine->ebpf, slot, process_pid(process), engine->options->follow_forks);
	describe(target);
	*out = target;
	if (rc < 0)
		return error_set(err, rc,
				 "the targets have over %d descendants, so no more can be watched; "
				 "watch fewer at once",
				 HW_MAX_FAMILY);
	return 0;
}

static void end_image(const struct target *target, struct process_end end, uint64_t time_ns)
{
	struct image *image = target->image;

	image->facts->end = end;
	if (image->log) {
		g_autoptr(GArray) warnings = facts_warnings(image, target->engine->options);
		for (guint i = 0; i < warnings->len; i++)
			event_log_warn(image->log, image->member, warning_at(warnings, i)->text,
				       time_ns);
	}
	dispatch_post(target->engine, image,
		      &(struct event){ .kind = EVENT_END,
				       .time_ns = time_ns,
				       .end.lives_on = end.reason == END_DETACHED ||
						       end.reason == END_BUDGET });
	resolver_end(target->engine->resolver, image);
	ebpf_forget_samples(target->engine->ebpf, image->slot, image->number);
	eventfd_write(target->engine->departures_fd, 1);
}

bool target_follow_exec(struct target *target)
{
	struct image *next = g_atomic_pointer_get(&target->image->next);
	if (!next)
		return false;

	if (!next->exec.reported) {
		TARGET_WARN(target, WARNING_LATE_EXEC);
		target_doubt_blocks(target);
	}
	end_image(target, (struct process_end){ END_EXEC, -1 }, next->start_ns);
	target->image = next;
	describe(target);
	if (!next->exec.reported)
		TARGET_WARN(target, WARNING_LATE_EXEC);
	return true;
}

void target_stop(struct target *target)
{
	ebpf_unwatch(target->engine->ebpf, target->slot);
}

void target_unbind(struct target *target)
{
	dispatch_unbind(target->engine, target->slot);
}

static struct process_end how_it_ended(const struct target *target, enum end_reason otherwise)
{
	uint32_t exit = target->shared->exit;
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
	exit_tracer_end(target->image->pid);
	probing_detach(target);
	/* Not sooner, as its children inherit its gate. If BPF has seen it end, the pid may be a
	 * new descendant's by now. */
	if (!target->shared->exit)
		ebpf_leave_family(target->engine->ebpf, target->image->pid);
	g_ptr_array_unref(target->attachments);
	process_unref(target->process);
	g_free(target);
}

void target_add_warning(struct target *target, const struct warning *warning)
{
	GArray *warnings = target->image->facts->warnings;

	if (warnings->len == MAX_WARNINGS)
		WARN(warnings, WARNING_MORE_LIKE_THESE);
	if (warnings->len < MAX_WARNINGS && !warnings_have(warnings, warning))
		warnings_add_copy(warnings, warning);
}

void target_warn(struct target *target, enum warning_kind kind, struct warning_values values)
{
	g_autoptr(GArray) one = warnings_new();
	warnings_add(one, kind, values);
	target_add_warning(target, warning_at(one, 0));
}

void target_notice(const struct target *target, const char *fmt, ...)
{
	va_list args;
	va_start(args, fmt);
	g_autofree char *text = g_strdup_vprintf(fmt, args);
	va_end(args);

	if (!target->engine->options->silent)
		log_notice("%s (%u) %s", target->image->facts->comm, target->image->pid, text);
}

void target_doubt_blocks(struct target *target)
{
	uint64_t now = clock_now_ns();
	dispatch_post(target->engine, target->image,
		      &(struct event){ .kind = EVENT_LOSS,
				       .time_ns = now,
				       .loss.uncertain_before_ns = now });
}
