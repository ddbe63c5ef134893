#include "engine/control/facts.h"

#include <fcntl.h>
#include <inttypes.h>

#include "engine/control/leak_check.h"
#include "modules/modules.h"
#include "proc/cgroup.h"
#include "proc/fields.h"
#include "snapshot/cost.h"

/* Under --merge, every worker of a pool would otherwise say the same. */
#define MEMBERS_WITH_WARNINGS 5

static void warn_of_children(GArray *warnings, const struct children *children,
			     const struct engine_options *options)
{
	g_autoptr(GString) pids = g_string_new(NULL);
	enum unprofiled_cause cause = children->lacked_memory ? CHILDREN_LACKED_MEMORY
				      : options->follow_forks ? CHILDREN_NOT_PROBED
				      : options->resident     ? CHILDREN_WATCHED_APART
							      : CHILDREN_NOT_FOLLOWED;

	for (guint i = 0; i < children->first_pids->len; i++)
		g_string_append_printf(pids, "%s%u", i ? ", " : "",
				       g_array_index(children->first_pids, uint32_t, i));
	WARN(warnings, WARNING_UNPROFILED_CHILDREN,
	     { children->count, children->count - children->first_pids->len, cause },
	     { pids->str });
}

GArray *facts_warnings(const struct image *image, const struct engine_options *options)
{
	GArray *warnings = warnings_new();

	warnings_add_all(warnings, image->facts->warnings);
	if (!image->allocator)
		WARN(warnings, options->coverage.collection == COLLECTED_BY_GATE
				       ? WARNING_NO_GATE
				       : WARNING_NO_ALLOCATOR);
	if (image->unprofiled.count)
		warn_of_children(warnings, &image->unprofiled, options);
	return warnings;
}

static void add_warnings(const struct entry *entry, const struct engine_options *options,
			 GArray *all)
{
	guint members = 0;

	for (guint i = 0; i < entry->images->len; i++) {
		const struct image *image = entry->images->pdata[i];
		g_autoptr(GArray) own = facts_warnings(image, options);
		if (!own->len || ++members > MEMBERS_WITH_WARNINGS)
			continue;
		if (entry->images->len == 1)
			warnings_add_all(all, own);
		for (guint j = 0; entry->images->len > 1 && j < own->len; j++)
			WARN(all, WARNING_OF_PROCESS, { image->pid }, { warning_at(own, j)->text });
	}
	if (members > MEMBERS_WITH_WARNINGS)
		WARN(all, WARNING_MORE_PROCESSES, .numbers = { members - MEMBERS_WITH_WARNINGS });
}

static void read_cgroup(const struct target *target, const char *mountinfo)
{
	struct memory *memory = &target->image->facts->memory;
	g_autofree char *memberships = process_read_file(target->process, "cgroup", NULL);
	struct cgroup_memory cgroup;

	if (memberships && cgroup_memory(memberships, mountinfo, &cgroup)) {
		memory->cgroup_limit_bytes = (int64_t)cgroup.limit_bytes;
		memory->cgroup_used_bytes = (int64_t)cgroup.used_bytes;
	}
}

static const char *allocator_in_use(const struct image *image)
{
	const struct module *module =
		image->libc && image->libc_lead > 0 ? image->libc : image->allocator;
	return module ? module->plan->allocator : "none";
}

/* Merged, they go by the first process, under the last program that it ran. */
static struct process_snapshot *facts_of(const struct entry *entry,
					 const struct engine_options *options)
{
	struct process_snapshot *facts = process_snapshot_new();
	const struct image *lead = entry->images->pdata[0];
	struct cost cost = { 0 };
	uint64_t first_ns = lead->start_ns, last_ns = 0;
	bool running = false;

	for (guint i = 0; i < entry->images->len; i++) {
		const struct image *image = entry->images->pdata[i];
		if (image->previous == lead)
			lead = image;
		facts->process_count += i && !image->previous;
		cost.probe_ns += image->probe_ns;
		cost.cpu_ns += image->cpu_ns;
		last_ns = MAX(last_ns, MAX(image->start_ns, image->cost_read_ns));
		facts->quality.hit_memory_limit |= image->unprofiled.lacked_memory;
		running |= image->facts->end.reason == END_RUNNING;
	}

	facts->pid = lead->facts->pid;
	facts->ppid = lead->facts->ppid;
	facts->comm = g_strdup(lead->facts->comm);
	facts->cmdline = g_strdupv(lead->facts->cmdline);
	facts->allocator = g_strdup(allocator_in_use(lead));
	facts->estimated_slowdown = cost_slowdown(cost);
	cost.elapsed_ns = MAX(last_ns, first_ns) - first_ns;
	facts->probe_cores = cost_cores(cost);
	facts->memory = lead->facts->memory;
	if (!running)
		facts->end = lead->facts->end;
	add_warnings(entry, options, facts->warnings);
	return facts;
}

static void clear_entry_facts(void *data)
{
	struct entry_facts *facts = data;
	process_snapshot_unref(facts->facts);
	g_clear_pointer(&facts->leak_outcomes, g_ptr_array_unref);
}

void facts_read_cgroups(const struct roster *roster)
{
	g_autofree char *mountinfo = fields_read(AT_FDCWD, "/proc/self/mountinfo", NULL);
	for (guint i = 0; mountinfo && i < roster->targets->len; i++)
		read_cgroup(roster->targets->pdata[i], mountinfo);
}

GArray *facts_gather(const struct roster *roster, bool engine_ended)
{
	const struct engine_options *options = roster->engine->options;
	GArray *all = g_array_new(FALSE, FALSE, sizeof(struct entry_facts));
	g_array_set_clear_func(all, clear_entry_facts);

	facts_read_cgroups(roster);
	for (guint i = 0; i < roster->entries->len; i++) {
		struct entry *entry = roster->entries->pdata[i];
		struct entry_facts one = { entry, facts_of(entry, options), engine_ended,
					   leak_check_outcomes(entry, options) };
		/* A merged entry may yet get another process. */
		one.final |= one.facts->end.reason != END_RUNNING && !options->merge;
		g_array_append_val(all, one);
	}
	return all;
}

void facts_apply(struct process_snapshot *facts, struct process_snapshot *process)
{
	process->pid = facts->pid;
	process->ppid = facts->ppid;
	process->process_count = facts->process_count;
	process->comm = MOVE(facts->comm);
	process->cmdline = MOVE(facts->cmdline);
	process->allocator = MOVE(facts->allocator);
	process->estimated_slowdown = facts->estimated_slowdown;
	process->probe_cores = facts->probe_cores;
	process->end = facts->end;
	process->memory.cgroup_limit_bytes = facts->memory.cgroup_limit_bytes;
	process->memory.cgroup_used_bytes = facts->memory.cgroup_used_bytes;
	warnings_add_all(process->warnings, facts->warnings);
}
