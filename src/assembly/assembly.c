#include "assembly/assembly.h"

#include "assembly/leak_report.h"
#include "snapshot/figure_warnings.h"
#include "snapshot/free_lists.h"
#include "snapshot/look_sum.h"
#include "snapshot/pools.h"
#include "snapshot/uncollected.h"

/* A frame that has yet to be looked up. */
struct unnamed_frame {
	struct frame frame; /* first, for sorting */
	struct named_frames *named;
	guint index;
};

struct assembly {
	struct modules *modules;
	GArray *processes; /* struct process_parts */
	GArray *unnamed;
};

void named_frames_init(struct named_frames *frames, struct frame_names *shared)
{
	struct frame_names *own = shared ? NULL : frame_names_new();
	*frames = (struct named_frames){ shared ?: own, own, .locations = g_ptr_array_new() };
}

void named_frames_clear(struct named_frames *frames)
{
	g_clear_pointer(&frames->own, frame_names_free);
	g_clear_pointer(&frames->locations, g_ptr_array_unref);
}

struct assembly *assembly_new(struct modules *modules)
{
	return NEW(struct assembly, modules, ARRAY_OF(struct process_parts),
		   ARRAY_OF(struct unnamed_frame));
}

void assembly_add(struct assembly *assembly, struct process_parts parts, const GArray *frames)
{
	g_array_append_val(assembly->processes, parts);
	g_ptr_array_set_size(parts.named->locations, (int)frames->len);

	for (guint i = 0; i < frames->len; i++) {
		const struct location *known = parts.named->locations->pdata[i];
		const struct frame *frame = &g_array_index(frames, struct frame, i);

		if (!known ||
		    (!known->symbols[0].function &&
		     frame_has_jit_name(modules_get(assembly->modules, frame->module), frame)))
			g_array_append_val(assembly->unnamed,
					   ((struct unnamed_frame){ *frame, parts.named, i }));
	}
}

static int compare_places(const void *left, const void *right)
{
	const struct frame *a = left, *b = right;
	return COMPARE(a->module, b->module) ?: COMPARE(a->offset, b->offset);
}

/* In order, so that only one unit of one module's debug information has to fit in memory. */
static void name_frames(const struct assembly *assembly)
{
	g_array_sort(assembly->unnamed, compare_places);
	FOR_EACH(const struct unnamed_frame, next, assembly->unnamed) {
		struct named_frames *named = next->named;
		struct module *module = modules_get(assembly->modules, next->frame.module);
		const struct location *location =
			frame_names_get(named->names, module, &next->frame);

		named->locations->pdata[next->index] = (void *)location;
		if (module->python && module->python->build.refusal) {
			named->unknown_python = location->module;
			named->python = module->python->build;
		}
	}
}

static void add_look(struct process_snapshot *process, const GPtrArray *looks)
{
	process->look = looks->len == 1
				? look_ref(looks->pdata[0])
				: look_sum((const struct look *const *)looks->pdata, looks->len);
	warnings_add_all(process->warnings, process->look->warnings);
}

static void complete(const struct process_parts *parts, const GPtrArray *suppressions)
{
	const struct process_snapshot *facts = parts->facts;
	struct process_snapshot *process = parts->process;

	process->pid = facts->pid;
	process->ppid = facts->ppid;
	process->process_count = facts->process_count;
	process->comm = g_strdup(facts->comm);
	process->cmdline = g_strdupv(facts->cmdline);
	process->allocator = g_strdup(facts->allocator);
	process->estimated_slowdown = facts->estimated_slowdown;
	process->probe_cores = facts->probe_cores;
	process->end = facts->end;
	process->has_touches = facts->has_touches;
	process->memory.cgroup_limit_bytes = facts->memory.cgroup_limit_bytes;
	process->memory.cgroup_used_bytes = facts->memory.cgroup_used_bytes;
	warnings_add_all(process->warnings, facts->warnings);
	if (parts->named->unknown_python)
		WARN(process->warnings, WARNING_UNKNOWN_PYTHON,
		     { parts->named->python.refusal, parts->named->python.minor },
		     { parts->named->unknown_python->path });

	g_ptr_array_extend(process->locations, parts->named->locations, NULL, NULL);
	process->names = name_pool_ref(parts->named->names->pool);
	if (parts->leak_outcomes)
		leak_report_add(parts->leak_outcomes, suppressions, process);
	if (parts->looks)
		add_look(process, parts->looks);
	uncollected_withdraw_growth(process);
	pools_withdraw_mappings(process);
	free_lists_withdraw_growth(process);
	figure_warnings_add(process);
	/* Not sooner: children that were left out make none of its own figures inexact. */
	process->quality.hit_memory_limit |= facts->quality.hit_memory_limit;
}

void assembly_finish(struct assembly *assembly, const GPtrArray *suppressions)
{
	name_frames(assembly);
	FOR_EACH(const struct process_parts, parts, assembly->processes)
		complete(parts, suppressions);
	g_array_unref(assembly->processes);
	g_array_unref(assembly->unnamed);
	g_free(assembly);
}
