#include "engine/control/missed_events.h"

#include <errno.h>

#include "base/clock.h"
#include "collect/guards.h"
#include "collect/misses.h"
#include "proc/fields.h"
#include "proc/files.h"
#include "proc/select.h"

/* Tells one program of a process from the next, by where the kernel put it. */
struct layout_mark {
	uint32_t image;
	uint64_t hash;
};

struct missed_events {
	struct target_list *list;
	struct family *family;
	struct misses taken;
	uint64_t older_clone_calls; /* from the check before, since a call can span one */
	uint64_t checked_ticks;	    /* in the units of a process's start time */
	struct layout_mark marks[HW_MAX_TARGETS];
};

static uint64_t boot_ticks(void)
{
	struct timespec now;
	uint64_t per_second = sysconf(_SC_CLK_TCK);
	clock_gettime(CLOCK_BOOTTIME, &now);
	return now.tv_sec * per_second + now.tv_nsec / (NS_PER_S / per_second);
}

struct missed_events *missed_events_new(struct target_list *list, struct family *family)
{
	const struct ebpf *ebpf = list->parts->collection.ebpf;
	return NEW(struct missed_events, list, family, misses_read(ebpf->bpf, ebpf->for_perf_links),
		   .checked_ticks = boot_ticks());
}

/* Parents come before their children. An older one that is not family has called exec. */
static void adopt_children(struct missed_events *missed, struct target *target)
{
	struct image_facts *image = target->image;
	g_autoptr(GArray) pids = select_descendants(image->image.pid);

	FOR_EACH(const uint32_t, pid, pids) {
		g_autofree char *stat = proc_read(*pid, "stat");
		if (stat && fields_of_stat(stat, STAT_START_TICKS) + 1 >= missed->checked_ticks &&
		    ebpf_adopt(target->parts->collection.ebpf, fields_of_stat(stat, STAT_PARENT),
			       *pid))
			family_add_forked(missed->family, image, *pid, clock_now_ns());
	}
}

/* Its hash is 0 if the process is gone, or in the middle of an exec. */
static struct layout_mark read_mark(const struct target *target)
{
	struct layout_mark mark = { .image = target->probed.shared->image };
	g_autofree char *stat = process_read_file(target->probed.process, "stat", NULL);

	if (stat && fields_of_stat(stat, STAT_END_CODE) &&
	    target->probed.shared->image == mark.image)
		mark.hash = hw_mix(fields_of_stat(stat, STAT_START_STACK)) ^
			    fields_of_stat(stat, STAT_END_CODE);
	return mark;
}

static void check_for_exec(struct missed_events *missed, struct target *target, bool was_missed)
{
	struct layout_mark *known = &missed->marks[target->probed.slot];
	bool is_known = known->hash && known->image == target->probed.shared->image;
	if (is_known && !was_missed)
		return;

	struct layout_mark now = read_mark(target);
	if (is_known && now.hash && now.image == known->image && now.hash != known->hash) {
		/* As BPF would have. The next reading shows the drain that the number has risen. */
		guards_remove_all(target->parts->collection.ebpf, target->probed.pid);
		__atomic_fetch_add(&target->probed.shared->generation, 1, __ATOMIC_RELAXED);
		__atomic_fetch_add(&target->probed.shared->image, 1, __ATOMIC_RELAXED);
	}
	*known = now;
}

/* Their pids could come to be strangers'. A target's own end is seen through its pidfd. */
static void forget_the_dead(struct ebpf *ebpf)
{
	g_autoptr(GArray) pids = ebpf_family(ebpf);

	FOR_EACH(const uint32_t, pid, pids) {
		AUTO(process_unref) struct process *process = NULL;
		struct error unused;
		if (process_open(*pid, &unused, &process) == -ESRCH)
			ebpf_leave_family(ebpf, *pid);
	}
}

static void check_target(struct missed_events *missed, struct target *target,
			 const struct misses *now)
{
	const struct misses *taken = &missed->taken;

	check_for_exec(missed, target, now->tasks[HW_TASK_EXEC] > taken->tasks[HW_TASK_EXEC]);
	if (now->tasks[HW_TASK_FORK] > taken->tasks[HW_TASK_FORK] &&
	    now->clone_calls > missed->older_clone_calls) {
		adopt_children(missed, target);
		PROBED_WARN(&target->probed, WARNING_MISSED_FORKS);
	}
	if (now->unlisted_children > taken->unlisted_children)
		PROBED_WARN(&target->probed, WARNING_TOO_MANY_DESCENDANTS,
			    .numbers = { HW_MAX_FAMILY });
	if (now->probe_hits > taken->probe_hits) {
		PROBED_WARN(&target->probed, WARNING_MISSED_CALLS);
		target_doubt_blocks(target);
	}
}

void missed_events_check(struct missed_events *missed)
{
	struct ebpf *ebpf = missed->list->parts->collection.ebpf;
	GPtrArray *targets = missed->list->targets;
	uint64_t ticks = boot_ticks();
	struct misses now = misses_read(ebpf->bpf, ebpf->for_perf_links);

	for (guint i = 0, known = targets->len; i < known; i++)
		check_target(missed, targets->pdata[i], &now);
	if (now.tasks[HW_TASK_EXIT] > missed->taken.tasks[HW_TASK_EXIT])
		forget_the_dead(ebpf);
	missed->older_clone_calls = missed->taken.clone_calls;
	missed->taken = now;
	missed->checked_ticks = ticks;
}
