#include "engine/control/target_list.h"

#include <errno.h>

#include "base/log.h"
#include "base/units.h"
#include "engine/control/pacer.h"
#include "engine/control/page_faults.h"
#include "engine/control/residency.h"
#include "engine/control/slowdown.h"
#include "snapshot/snapshot_size.h"

/* Its links, descriptors and first thread in the kernel, its map of code, and its timeline at full
 * length, in the profile and in two snapshots. */
#define TARGET_BYTES (64 << 10)
/* Each probe is then an event of its own. */
#define PERF_LINKS_BYTES (96 << 10)

void target_list_init(struct target_list *list, const struct control_parts *parts)
{
	*list = (struct target_list){ parts, .targets = g_ptr_array_new() };
	list->profiles = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
	image_table_init(&list->images, parts->mailbox->images);
	list->looks = look_schedule_new(parts, &list->images, list->targets);
}

void target_list_clear(struct target_list *list)
{
	look_schedule_free(list->looks);
	g_ptr_array_unref(list->targets);
	g_ptr_array_unref(list->profiles);
	image_table_clear(&list->images);
}

struct target *target_list_find_pid(const struct target_list *list, uint32_t pid)
{
	FOR_EACH_POINTER(struct target, target, list->targets) {
		if (target->probed.shared->pid == pid)
			return target;
	}
	return NULL;
}

static struct target *find_slot(const struct target_list *list, uint32_t slot)
{
	FOR_EACH_POINTER(struct target, target, list->targets) {
		if (target->probed.slot == slot)
			return target;
	}
	return NULL;
}

struct target *target_list_find_image(const struct target_list *list,
				      const struct image_facts *image)
{
	struct target *target = image ? find_slot(list, image->image.slot) : NULL;
	return target && target->image == image ? target : NULL;
}

static int64_t target_bytes(const struct target_list *list)
{
	return TARGET_BYTES +
	       (list->parts->collection.ebpf->link_kind == LINK_PERF ? PERF_LINKS_BYTES : 0);
}

static void add_to_profile(struct target_list *list, struct image_facts *image)
{
	if (!list->parts->options->merge || !list->profiles->len)
		g_ptr_array_add(list->profiles, g_ptr_array_new());
	image->profile = list->profiles->pdata[list->profiles->len - 1];
	g_ptr_array_add(image->profile, image);

	/* Each thread has its state for it, and each snapshot begins with a copy of the facts. */
	image->charged_bytes =
		(int64_t)(2 * sizeof(*image) + 2 * process_snapshot_bytes(image->probed.facts));
	memory_use_charge(list->parts->memory, image->charged_bytes);
}

void target_list_forget(struct target_list *list, struct image_facts *image)
{
	memory_use_charge(list->parts->memory, -image->charged_bytes);
	look_schedule_forget(list->looks, image);
	drain_post(list->parts->drain,
		   (struct drain_message){ DRAIN_FORGET, .id = image->image.id });
	g_ptr_array_remove(list->profiles, image->profile);
	image_table_remove(&list->images, image);
}

/* Slots go round, so that a late record of a process that has left seldom meets its successor. */
static uint32_t free_slot(struct target_list *list)
{
	while (find_slot(list, list->next_slot % HW_MAX_TARGETS))
		list->next_slot++;
	return list->next_slot++ % HW_MAX_TARGETS;
}

/* Returns when the drain has handled the target's last record, which may be an exec. */
static void unbind(const struct target *target)
{
	drain_ask(target->parts->drain,
		  (struct drain_message){ DRAIN_UNBIND, .slot = target->probed.slot });
}

static void discard(struct target_list *list, struct target *target)
{
	struct image_facts *first = target->image;

	ebpf_unwatch(list->parts->collection.ebpf, target->probed.slot);
	unbind(target);
	while (image_table_next(&list->images, target->image))
		target_follow_exec(target);
	target_free(target, END_DETACHED);

	if (!list->parts->options->resident)
		return;
	for (struct image_facts *image = first; image; image = image->next) {
		image->is_discarded = true;
		add_to_profile(list, image);
	}
}

int target_list_add(struct target_list *list, uint32_t pid, bool is_named, struct error *err)
{
	const struct control_parts *parts = list->parts;
	if (list->targets->len == HW_MAX_TARGETS)
		return error_set(err, -EMFILE,
				 "heapwatch watches at most %d processes at once; choose fewer",
				 HW_MAX_TARGETS);

	AUTO(process_unref) struct process *process = NULL;
	int rc = process_open(pid, err, &process);
	/* If the chosen process is there after the handle was opened, the handle is its own. */
	struct identity chosen = parts->options->chosen;
	if (rc == 0 && is_named && pid == chosen.pid && !identity_is_running(chosen))
		rc = error_set(err, -ESRCH, "process %u has ended, and another has its PID", pid);
	/* BPF halts a process that copies probed code; see collect/uprobes/halts.h. */
	if (rc == 0 && !process_can_continue(process))
		rc = error_set(err, -EPERM,
			       "no permission to signal process %u; run heapwatch as root, or "
			       "grant CAP_KILL",
			       pid);
	if (rc == 0)
		rc = memory_use_admit(parts->memory, !is_named, err);
	if (rc < 0)
		return rc;

	if (parts->options->resident)
		modules_add_user(parts->collection.modules, process);

	struct target *target = target_new(parts, free_slot(list), process, is_named);
	pacer_begin(target);
	rc = target_begin(target, &list->images, err);
	if (rc < 0) {
		discard(list, target);
		return rc;
	}

	page_faults_follow(target);
	slowdown_begin(target);
	readings_post(target, READ_MEMORY | READ_OLDER);
	add_to_profile(list, target->image);
	g_ptr_array_add(list->targets, target);
	memory_use_charge(parts->memory, target_bytes(list));
	return 0;
}

void target_list_announce(const struct target *target)
{
	const struct coverage *coverage = &target->parts->options->coverage;
	const struct module *module = target->image->probed.allocator;
	g_autofree char *allocator =
		module ? g_strdup_printf("%s in %s", module->plan->allocator, module->file.path)
		       : NULL;
	g_autofree char *fixed =
		g_strdup_printf("one byte in %s", units_size((int64_t)coverage->sample_bytes).text);
	g_autofree char *sampled = g_strdup_printf(
		"sampled%s, %s", coverage->collection == COLLECTED_BY_GATE ? " by a gate" : "",
		coverage_is_paced(coverage) ? "as finely as is cheap" : fixed);

	if (target->parts->options->silent)
		return;
	if (target->image->probed.no_allocator_cause)
		log_notice("attached to %s (%u): no allocator to probe, so only its pages are "
			   "followed",
			   target->image->probed.facts->comm, target->probed.pid);
	else
		log_notice("attached to %s (%u): %s, %s", target->image->probed.facts->comm,
			   target->probed.pid, allocator ?: "no allocator loaded yet",
			   coverage->sample_bytes ? sampled : "exact");
}

void target_list_follow_execs(struct target_list *list, struct target *target)
{
	while (image_table_next(&list->images, target->image)) {
		readings_post_all(list->parts, list->targets, READ_LOSSES);
		slowdown_read(list->targets, target);
		target_follow_exec(target);
		add_to_profile(list, target->image);
		if (target->probed.shared->pid) {
			page_faults_follow(target);
			probing_after_exec(&target->probed, &target->image->image.exec);
			readings_post(target, READ_MEMORY);
		}
	}
}

/* Collection has stopped, and the losses until then are posted. */
static void release(struct target_list *list, struct target *target, enum end_reason reason)
{
	unbind(target);
	target_list_follow_execs(list, target);
	page_faults_end(target);
	g_ptr_array_remove(list->targets, target);
	memory_use_charge(list->parts->memory, -target_bytes(list));
	look_schedule_after_detach(list->looks, target, reason);
	target_free(target, reason);
}

static void stop(const struct target_list *list, struct target *target)
{
	slowdown_read(list->targets, target);
	page_faults_report_misses(target);
	look_schedule_before_detach(list->looks, target);
	ebpf_unwatch(list->parts->collection.ebpf, target->probed.slot);
	if (!target->probed.shared->exit) {
		probing_verify_at_end(&target->probed);
		residency_read_memfds(target);
		readings_post(target, READ_MEMORY | READ_THREADS);
		residency_finish(target);
	}
}

void target_list_remove(struct target_list *list, struct target *target, enum end_reason reason)
{
	stop(list, target);
	readings_post_all(list->parts, list->targets, READ_LOSSES);
	release(list, target, reason);
}

void target_list_end(struct target_list *list)
{
	FOR_EACH_POINTER(struct target, target, list->targets)
		stop(list, target);
	readings_post_all(list->parts, list->targets, READ_LOSSES);
	while (list->targets->len)
		release(list, list->targets->pdata[0], END_DETACHED);
	look_schedule_end(list->looks);
	list->has_ended = true;
}
