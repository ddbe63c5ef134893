#include "engine/control/facts.h"

#include <fcntl.h>

#include "engine/control/leak_check.h"
#include "engine/control/look_facts.h"
#include "proc/cgroup.h"
#include "proc/fields.h"
#include "snapshot/cost.h"

/* Under --merge, every worker of a pool would otherwise say the same. */
#define PROCESSES_WITH_WARNINGS 5

/* These are true of every process of a program, so one that stands for all names none. */
static void move_shared_warnings(GArray *own, GArray *all)
{
	for (guint i = 0; i < own->len;) {
		const struct warning *warning = warning_at(own, i);
		if (warning->kind != WARNING_SMALL_OBJECTS &&
		    warning->kind != WARNING_UNKNOWN_PYTHON) {
			i++;
			continue;
		}
		if (!warnings_have(all, warning))
			warnings_add_copy(all, warning);
		g_array_remove_index(own, i);
	}
}

static void add_warnings(const GPtrArray *images, const struct engine_options *options, GArray *all)
{
	guint processes = 0;

	FOR_EACH_POINTER(const struct image_facts, image, images) {
		g_autoptr(GArray) own = image_warnings(image, options);
		if (images->len > 1)
			move_shared_warnings(own, all);
		if (!own->len || ++processes > PROCESSES_WITH_WARNINGS)
			continue;
		if (images->len == 1)
			warnings_add_all(all, own);
		for (guint j = 0; images->len > 1 && j < own->len; j++)
			WARN(all, WARNING_OF_PROCESS, { image->image.pid },
			     { warning_at(own, j)->text });
	}
	if (processes > PROCESSES_WITH_WARNINGS)
		WARN(all, WARNING_MORE_PROCESSES,
		     .numbers = { processes - PROCESSES_WITH_WARNINGS });
}

static void read_cgroup(const struct target *target, const char *mountinfo)
{
	struct memory *memory = &target->image->probed.facts->memory;
	g_autofree char *cgroups = process_read_file(target->probed.process, "cgroup", NULL);
	struct cgroup_memory cgroup;

	if (cgroups && cgroup_memory(cgroups, mountinfo, &cgroup)) {
		memory->cgroup_limit_bytes = (int64_t)cgroup.limit_bytes;
		memory->cgroup_used_bytes = (int64_t)cgroup.used_bytes;
	}
}

/* Merged, they go by the first process, under the last program that it ran. */
static const struct image_facts *lead_of(const GPtrArray *images)
{
	const struct image_facts *lead = images->pdata[0];

	FOR_EACH_POINTER(const struct image_facts, image, images)
		lead = image->previous == lead ? image : lead;
	return lead;
}

static bool awaits_look(const GPtrArray *images)
{
	FOR_EACH_POINTER(const struct image_facts, image, images) {
		if (image->looks.is_awaited)
			return true;
	}
	return false;
}

static struct process_snapshot *facts_of(const GPtrArray *images,
					 const struct engine_options *options)
{
	struct process_snapshot *facts = process_snapshot_new();
	const struct image_facts *first = images->pdata[0], *lead = lead_of(images);
	struct cost cost = { 0 };
	uint64_t first_ns = first->image.start_ns, last_ns = 0;
	bool running = false;

	for (guint i = 0; i < images->len; i++) {
		const struct image_facts *image = images->pdata[i];
		facts->process_count += i && !image->previous;
		cost.probe_ns += image->probe_ns;
		cost.cpu_ns += image->cpu_ns;
		facts->has_touches |= image->probed.facts->has_touches;
		last_ns = MAX(last_ns, MAX(image->image.start_ns, image->cost_read_ns));
		facts->quality.hit_memory_limit |= image->unprofiled.lacked_memory;
		running |= image->probed.facts->end.reason == END_RUNNING;
	}

	const struct module *allocator = image_allocator_in_use(lead);
	facts->pid = lead->probed.facts->pid;
	facts->ppid = lead->probed.facts->ppid;
	facts->comm = g_strdup(lead->probed.facts->comm);
	facts->cmdline = g_strdupv(lead->probed.facts->cmdline);
	facts->allocator = g_strdup(allocator ? allocator->plan->allocator : "none");
	facts->estimated_slowdown = cost_slowdown(cost);
	cost.elapsed_ns = MAX(last_ns, first_ns) - first_ns;
	facts->probe_cores = cost_cores(cost);
	facts->memory = lead->probed.facts->memory;
	if (!running)
		facts->end = lead->probed.facts->end;
	add_warnings(images, options, facts->warnings);
	return facts;
}

static void clear_profile_facts(void *data)
{
	struct profile_facts *facts = data;
	process_snapshot_unref(facts->facts);
	g_clear_pointer(&facts->leak_outcomes, g_ptr_array_unref);
	g_clear_pointer(&facts->looks, g_ptr_array_unref);
}

void facts_read_cgroups(const struct target_list *list)
{
	g_autofree char *mountinfo = fields_read(AT_FDCWD, "/proc/self/mountinfo", NULL);
	for (guint i = 0; mountinfo && i < list->targets->len; i++)
		read_cgroup(list->targets->pdata[i], mountinfo);
}

GArray *facts_gather(const struct target_list *list)
{
	const struct engine_options *options = list->parts->options;
	GArray *all = ARRAY_OF(struct profile_facts);
	g_array_set_clear_func(all, clear_profile_facts);

	facts_read_cgroups(list);
	FOR_EACH_POINTER(const GPtrArray, images, list->profiles) {
		const struct image_facts *first = images->pdata[0];
		struct profile_facts one = {
			.id = first->image.profile_id,
			.facts = facts_of(images, options),
			.leak_outcomes = leak_check_outcomes(images, options),
			.awaits_look = awaits_look(images),
			.is_discarded = first->is_discarded,
			.module_user = first->next ? NULL : first->module_user,
		};
		/* A merged profile may yet get another process. */
		bool has_ended = list->has_ended ||
				 (one.facts->end.reason != END_RUNNING && !options->merge);
		one.is_final = has_ended && !one.awaits_look;
		one.looks = look_facts_gather(images, lead_of(images), one.facts->warnings);
		g_array_append_val(all, one);
	}
	return all;
}
