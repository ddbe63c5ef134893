#include "engine/control/target_list.h"

#include <errno.h>

#include "base/log.h"
#include "base/units.h"
#include "collect/misses.h"
#include "engine/control/readings.h"
#include "engine/control/slowdown.h"
#include "snapshot/snapshot_size.h"

/* Its links, descriptors and first thread in the kernel, its map of code, and its timeline at full
 * length, in the profile and in two snapshots. */
#define TARGET_BYTES (64 << 10)
/* Each probe is then an event of its own. */
#define PERF_LINKS_BYTES (96 << 10)

void target_list_init(struct target_list *list, const struct control_parts *parts,
		      GAsyncQueue *begun_images)
{
	*list = (struct target_list){ parts, .targets = g_ptr_array_new(),
				      .profiles = g_ptr_array_new_with_free_func(
					      (GDestroyNotify)g_ptr_array_unref) };
	image_table_init(&list->images, begun_images);
}

void target_list_clear(struct target_list *list)
{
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

void target_list_post_readings(struct target_list *list, unsigned readings)
{
	const struct control_parts *parts = list->parts;
	GArray *events = readings_new();
	uint64_t missed = misses_of_syscalls(parts->collection.ebpf->bpf);

	readings_deferred_frees(parts->collection.ebpf, events);
	FOR_EACH_POINTER(struct target, target, list->targets) {
		if (readings_losses(target, events) || missed != list->missed_syscalls) {
			readings_unmapped(target, events);
			target_tell_resolver(target, RESOLVER_RESCAN);
		}
		if (readings & READ_MEMORY)
			readings_memory(target, events);
		if (readings & READ_THREADS)
			readings_thread_names(target, events);
	}
	list->missed_syscalls = missed;
	readings_post(parts, events);
}

static int64_t target_bytes(const struct target_list *list)
{
	return TARGET_BYTES +
	       (list->parts->collection.ebpf->link_kind == LINK_PERF ? PERF_LINKS_BYTES : 0);
}

static void enrol(struct target_list *list, struct image_facts *image)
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

static void discard(struct target_list *list, struct target *target)
{
	struct image_facts *first = target->image;

	target_stop(target);
	target_unbind(target);
	while (target_follow_exec(target))
		continue;
	target_free(target, END_DETACHED);

	if (!list->parts->options->resident)
		return;
	for (struct image_facts *image = first; image; image = image->next) {
		image->is_discarded = true;
		enrol(list, image);
	}
}

int target_list_add(struct target_list *list, uint32_t pid, enum arrival arrival, struct error *err,
		    struct target **out)
{
	const struct control_parts *parts = list->parts;
	if (list->targets->len == HW_MAX_TARGETS)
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
		rc = memory_use_admit(parts->memory, arrival == ARRIVAL_DESCENDANT, err);
	if (rc < 0)
		return rc;

	if (parts->options->resident)
		modules_add_user(parts->collection.modules, process);

	struct target *target = target_new(parts, &list->images, free_slot(list), process,
					   arrival == ARRIVAL_NAMED);
	rc = target_begin(target, err);
	if (rc < 0) {
		discard(list, target);
		return rc;
	}

	slowdown_begin(target);
	readings_post_memory(target);
	enrol(list, target->image);
	g_ptr_array_add(list->targets, target);
	memory_use_charge(parts->memory, target_bytes(list));
	*out = target;
	return 0;
}

void target_list_announce(const struct target *target)
{
	const struct engine_options *options = target->parts->options;
	const struct image_facts *image = target->image;
	g_autofree char *allocator =
		image->probed.allocator
			? g_strdup_printf("%s in %s", image->probed.allocator->plan->allocator,
					  image->probed.allocator->file.path)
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
		log_notice("attached to %s (%u): %s, %s", image->probed.facts->comm,
			   image->image.pid, allocator, mode);
}

void target_list_follow_execs(struct target_list *list, struct target *target)
{
	while (image_table_next(&list->images, target->image)) {
		target_list_post_readings(list, READ_LOSSES);
		slowdown_read(list->targets, target);
		target_follow_exec(target);
		enrol(list, target->image);
		if (target->probed.shared->pid) {
			probing_after_exec(&target->probed, &target->image->image.exec);
			readings_post_memory(target);
		}
	}
}

/* Collection has stopped, and the losses until then are posted. */
static void release(struct target_list *list, struct target *target, enum end_reason reason)
{
	target_unbind(target);
	target_list_follow_execs(list, target);
	g_ptr_array_remove(list->targets, target);
	memory_use_charge(list->parts->memory, -target_bytes(list));
	target_free(target, reason);
}

static void stop(const struct target_list *list, struct target *target)
{
	GArray *events = readings_new();

	slowdown_read(list->targets, target);
	target_stop(target);
	if (!target->probed.shared->exit) {
		probing_verify_at_end(&target->probed);
		readings_memory(target, events);
		readings_thread_names(target, events);
	}
	readings_post(list->parts, events);
}

void target_list_remove(struct target_list *list, struct target *target, enum end_reason reason)
{
	stop(list, target);
	target_list_post_readings(list, READ_LOSSES);
	release(list, target, reason);
}

void target_list_remove_all(struct target_list *list)
{
	for (guint i = 0; i < list->targets->len; i++)
		stop(list, list->targets->pdata[i]);
	target_list_post_readings(list, READ_LOSSES);
	while (list->targets->len)
		release(list, list->targets->pdata[0], END_DETACHED);
}
