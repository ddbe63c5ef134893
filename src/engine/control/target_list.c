#include "engine/control/target_list.h"

#include <errno.h>

#include "base/log.h"
#include "base/units.h"
#include "collect/probing.h"
#include "engine/control/readings.h"
#include "engine/control/slowdown.h"
#include "engine/drain/dispatch.h"
#include "engine/resolver/resolver.h"
#include "modules/modules.h"

void roster_init(struct roster *roster, struct engine *engine)
{
	*roster = (struct roster){ .engine = engine,
				   .targets = g_ptr_array_new(),
				   .entries = g_ptr_array_new() };
}

void roster_clear(struct roster *roster)
{
	g_ptr_array_unref(roster->targets);
	g_ptr_array_unref(roster->entries);
}

struct target *roster_find_pid(const struct roster *roster, uint32_t pid)
{
	for (guint i = 0; i < roster->targets->len; i++) {
		struct target *target = roster->targets->pdata[i];
		if (target->shared->pid == pid)
			return target;
	}
	return NULL;
}

static struct target *find_slot(const struct roster *roster, uint32_t slot)
{
	for (guint i = 0; i < roster->targets->len; i++) {
		struct target *target = roster->targets->pdata[i];
		if (target->slot == slot)
			return target;
	}
	return NULL;
}

struct target *roster_find_image(const struct roster *roster, const struct image *image)
{
	struct target *target = image ? find_slot(roster, image->slot) : NULL;
	return target && target->image == image ? target : NULL;
}

static GArray *new_events(void)
{
	return g_array_new(FALSE, FALSE, sizeof(struct side_event));
}

void roster_post_readings(struct roster *roster, unsigned readings)
{
	struct engine *engine = roster->engine;
	GArray *events = new_events();
	uint64_t missed = ebpf_missed_syscalls(engine->ebpf);

	readings_deferred_frees(engine->ebpf, events);
	for (guint i = 0; i < roster->targets->len; i++) {
		struct target *target = roster->targets->pdata[i];
		if (readings_losses(target, events) || missed != roster->missed_syscalls) {
			readings_unmapped(target, events);
			resolver_rescan(engine->resolver, target->image);
		}
		if (readings & READ_MEMORY)
			readings_memory(target, events);
		if (readings & READ_THREADS)
			readings_thread_names(target, events);
	}
	roster->missed_syscalls = missed;
	dispatch_post_all(engine, events);
}

void roster_post_memory(const struct target *target)
{
	GArray *events = new_events();
	readings_memory(target, events);
	dispatch_post_all(target->engine, events);
}

static void enrol(struct roster *roster, struct image *image)
{
	if (!image->entry->images->len)
		g_ptr_array_add(roster->entries, image->entry);
	g_ptr_array_add(image->entry->images, image);
	image->charged_bytes = memory_use_of_image(image);
	memory_use_charge(roster->engine, image->charged_bytes);
}

/* Slots go round, so that news of a process that has left seldom meets its successor. */
static uint32_t free_slot(struct roster *roster)
{
	while (find_slot(roster, roster->next_slot % HW_MAX_TARGETS))
		roster->next_slot++;
	return roster->next_slot++ % HW_MAX_TARGETS;
}

static void discard(struct roster *roster, struct target *target)
{
	struct image *first = target->image;

	target_stop(target);
	target_unbind(target);
	while (target_follow_exec(target))
		continue;
	target_free(target, END_DETACHED);

	if (!roster->engine->options->resident)
		return;
	for (struct image *image = first; image; image = image->next) {
		image->entry->discarded = true;
		enrol(roster, image);
	}
}

int roster_add(struct roster *roster, uint32_t pid, enum arrival arrival, struct error *err,
	       struct target **out)
{
	struct engine *engine = roster->engine;
	if (roster->targets->len == HW_MAX_TARGETS)
		return error_set(err, -EMFILE,
				 "heapwatch watches at most %d processes at once; choose fewer",
				 HW_MAX_TARGETS);

	AUTO(process_unref) struct process *process = NULL;
	int rc = process_open(pid, err, &process);
	/* BPF halts a process that copies probed code; see collect/uprobes/halts.h. */
	if (rc == 0 && !process_can_continue(process))
		rc = error_set(
			err, -EPERM,
			"no permission to signal process %u; run heapwatch as root, or grant "
			"CAP_KILL",
			pid);
	if (rc == 0)
		rc = memory_use_admit(engine, arrival == ARRIVAL_DESCENDANT, err);
	if (rc < 0)
		return rc;

	if (engine->options->resident)
		modules_add_user(engine->modules, process);

	struct target *target;
	bool from_start = arrival == ARRIVAL_NAMED && engine->options->coverage.from_start;
	rc = target_new(engine, free_slot(roster), process, from_start, err, &target);
	target->is_named = arrival == ARRIVAL_NAMED;
	if (rc == 0)
		rc = probing_attach(target, err);
	if (rc == 0 && !target->attachments->len && arrival == ARRIVAL_NAMED)
		rc = probing_explain_absence(target, err);
	if (rc < 0) {
		discard(roster, target);
		return rc;
	}

	slowdown_begin(target);
	roster_post_memory(target);
	enrol(roster, target->image);
	g_ptr_array_add(roster->targets, target);
	memory_use_charge(engine, memory_use_of_target(engine));
	*out = target;
	return 0;
}

void roster_announce(const struct target *target)
{
	const struct engine_options *options = target->engine->options;
	const struct image *image = target->image;
	g_autofree char *allocator =
		image->allocator ? g_strdup_printf("%s in %s", image->allocator->plan->allocator,
						   image->allocator->file.path)
				 : g_strdup("no allocator loaded yet");
	g_autofree char *mode =
		options->coverage.sample_bytes
			? g_strdup_printf("sampled%s, one byte in %s",
					  options->coverage.collection == COLLECTED_BY_GATE
						  ? " by a gate"
						  : "",
					  units_size((int64_t)options->coverage.sample_bytes).text)
			: g_strdup("exact");

	if (!options->silent)
		log_notice("attached to %s (%u): %s, %s", image->facts->comm, image->pid, allocator,
			   mode);
}

void roster_follow_execs(struct roster *roster, struct target *target)
{
	while (g_atomic_pointer_get(&target->image->next)) {
		roster_post_readings(roster, READ_LOSSES);
		slowdown_read(roster, target);
		target_follow_exec(target);
		enrol(roster, target->image);
		if (target->shared->pid) {
			probing_after_exec(target);
			roster_post_memory(target);
		}
	}
}

/* Collection has stopped, and the losses until then are posted. */
static void release(struct roster *roster, struct target *target, enum end_reason reason)
{
	target_unbind(target);
	roster_follow_execs(roster, target);
	g_ptr_array_remove(roster->targets, target);
	memory_use_charge(roster->engine, -memory_use_of_target(roster->engine));
	target_free(target, reason);
}

static void stop(const struct roster *roster, struct target *target)
{
	GArray *events = new_events();

	slowdown_read(roster, target);
	target_stop(target);
	if (!target->shared->exit) {
		probing_verify_at_end(target);
		readings_memory(target, events);
		readings_thread_names(target, events);
	}
	dispatch_post_all(target->engine, events);
}

void roster_remove(struct roster *roster, struct target *target, enum end_reason reason)
{
	stop(roster, target);
	roster_post_readings(roster, READ_LOSSES);
	release(roster, target, reason);
}

void roster_remove_all(struct roster *roster)
{
	for (guint i = 0; i < roster->targets->len; i++)
		stop(roster, roster->targets->pdata[i]);
	roster_post_readings(roster, READ_LOSSES);
	while (roster->targets->len)
		release(roster, roster->targets->pdata[0], END_DETACHED);
}
