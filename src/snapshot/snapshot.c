#include "snapshot/snapshot.h"

#include <math.h>

#include "snapshot/figure_table.h"
#include "snapshot/leaks.h"
#include "snapshot/look.h"
#include "snapshot/name_pool.h"

struct process_snapshot *process_snapshot_new(void)
{
	struct process_snapshot *process = g_atomic_rc_box_new(struct process_snapshot);

	*process = (struct process_snapshot){
		.process_count = 1,
		.coverage.max_size_bytes = UINT64_MAX,
		.estimated_slowdown = NAN,
		.probe_cores = NAN,
		.end = { END_RUNNING, -1 },
		.totals.temporary = NOT_MEASURED,
		.trend = UNKNOWN_TREND,
		.warnings = warnings_new(),
		.memory.anon_trend = UNKNOWN_TREND,
		.memory.shared_trend = UNKNOWN_TREND,
		.memory.rss_trend = UNKNOWN_TREND,
		.stacks = g_array_new(FALSE, TRUE, sizeof(struct stack_stats)),
		.mappings = g_array_new(FALSE, TRUE, sizeof(struct mapping_stats)),
		.touches = g_array_new(FALSE, TRUE, sizeof(struct touch_stats)),
		.threads = g_array_new(FALSE, TRUE, sizeof(struct thread_stats)),
		.timeline = g_array_new(FALSE, TRUE, sizeof(struct timeline_point)),
		.nodes = ARRAY_OF(struct stack_node),
		.locations = g_ptr_array_new(),
	};
	for (const struct figure *const *list = process_figures; *list; list++)
		figures_reset(*list, process);
	return process;
}

struct process_snapshot *process_snapshot_derive(const struct process_snapshot *from)
{
	struct process_snapshot *process = g_atomic_rc_box_new(struct process_snapshot);

	*process = *from;
	process->comm = g_strdup(from->comm);
	process->cmdline = g_strdupv(from->cmdline);
	process->allocator = g_strdup(from->allocator);
	process->filter.focus = g_strdup(from->filter.focus);
	process->filter.ignore = g_strdup(from->filter.ignore);
	process->warnings = warnings_new();
	warnings_add_all(process->warnings, from->warnings);
	process->stacks = g_array_new(FALSE, TRUE, sizeof(struct stack_stats));
	process->mappings = g_array_new(FALSE, TRUE, sizeof(struct mapping_stats));
	process->touches = g_array_new(FALSE, TRUE, sizeof(struct touch_stats));
	process->threads = g_array_copy(from->threads);
	g_array_ref(process->timeline);
	g_array_ref(process->nodes);
	g_ptr_array_ref(process->locations);
	if (process->names)
		name_pool_ref(process->names);
	if (process->leaks)
		leak_scan_ref(process->leaks);
	if (process->look)
		look_ref(process->look);
	return process;
}

void process_snapshot_share_frames(struct process_snapshot *process,
				   const struct process_snapshot *from)
{
	g_array_unref(process->nodes);
	g_ptr_array_unref(process->locations);
	name_pool_unref(process->names);
	process->nodes = g_array_ref(from->nodes);
	process->locations = g_ptr_array_ref(from->locations);
	process->names = name_pool_ref(from->names);
}

struct process_snapshot *process_snapshot_ref(struct process_snapshot *process)
{
	return g_atomic_rc_box_acquire(process);
}

static void clear_process(void *data)
{
	struct process_snapshot *process = data;

	g_free(process->comm);
	g_strfreev(process->cmdline);
	g_free(process->allocator);
	g_free(process->filter.focus);
	g_free(process->filter.ignore);
	g_array_unref(process->warnings);
	g_array_unref(process->stacks);
	g_array_unref(process->mappings);
	g_array_unref(process->touches);
	g_array_unref(process->threads);
	g_array_unref(process->timeline);
	g_array_unref(process->nodes);
	g_ptr_array_unref(process->locations);
	name_pool_unref(process->names);
	leak_scan_unref(process->leaks);
	look_unref(process->look);
}

void process_snapshot_unref(struct process_snapshot *process)
{
	if (process)
		g_atomic_rc_box_release_full(process, clear_process);
}

struct snapshot *snapshot_new(void)
{
	struct snapshot *snapshot = g_atomic_rc_box_new0(struct snapshot);
	snapshot->processes =
		g_ptr_array_new_with_free_func((GDestroyNotify)process_snapshot_unref);
	return snapshot;
}

struct snapshot *snapshot_ref(struct snapshot *snapshot)
{
	return g_atomic_rc_box_acquire(snapshot);
}

static void clear_snapshot(void *data)
{
	g_ptr_array_unref(((struct snapshot *)data)->processes);
}

void snapshot_unref(struct snapshot *snapshot)
{
	if (snapshot)
		g_atomic_rc_box_release_full(snapshot, clear_snapshot);
}

const char *doubt_name(enum doubt doubt)
{
	static const char *const names[DOUBTS] = {
		[DOUBT_TOO_EARLY] = "too_early",	 [DOUBT_UNSETTLED] = "unsettled",
		[DOUBT_FEW_SAMPLES] = "few_samples",	 [DOUBT_FEW_LOOKS] = "few_looks",
		[DOUBT_NO_LOOKS] = "no_looks",		 [DOUBT_SHARED_KIND] = "shared_kind",
		[DOUBT_STALE_POINTER] = "stale_pointer", [DOUBT_OTHER_SIZES] = "other_sizes",
		[DOUBT_UNCOLLECTED] = "uncollected",	 [DOUBT_FREE_LIST] = "free_list",
	};
	return names[doubt];
}

const char *language_name(enum language language)
{
	return language == LANGUAGE_PYTHON ? "python" : NULL;
}

const char *verdict_name(enum verdict verdict)
{
	static const char *const names[] = {
		[VERDICT_UNKNOWN] = "unknown", [VERDICT_GROWING] = "growing",
		[VERDICT_STEADY] = "steady",   [VERDICT_REPLACING] = "replacing",
		[VERDICT_CHURN] = "churn",     [VERDICT_SHRINKING] = "shrinking",
	};
	return names[verdict];
}

const char *mode_name(enum mode mode)
{
	return mode == MODE_INJECT ? "inject" : mode == MODE_SAMPLED ? "sampled" : "exact";
}

const char *collection_name(enum collection collection)
{
	static const char *const names[] = { [COLLECTED_BY_UPROBES] = "uprobes",
					     [COLLECTED_BY_GATE] = "gate",
					     [NOT_COLLECTED] = "none" };
	return names[collection];
}

const char *end_reason_name(enum end_reason reason)
{
	static const char *const names[] = {
		[END_RUNNING] = "running", [END_EXITED] = "exited", [END_SIGNAL] = "signal",
		[END_OOM] = "oom",	   [END_EXEC] = "exec",	    [END_DETACHED] = "detached",
		[END_BUDGET] = "budget",
	};
	return names[reason];
}
