#include "look/look_snapshot.h"

#include "core/core_file.h"
#include "proc/cgroup.h"
#include "proc/files.h"
#include "snapshot/figure_table.h"
#include "snapshot/look_sum.h"
#include "snapshot/snapshot.h"

static struct process_snapshot *named(uint32_t pid, uint32_t ppid, const char *comm, char **cmdline)
{
	struct process_snapshot *process = process_snapshot_new();

	process->coverage.collection = NOT_COLLECTED;
	process->pid = pid;
	process->ppid = ppid;
	process->comm = g_strdup(comm);
	process->cmdline = g_strdupv(cmdline ?: (char *[]){ process->comm, NULL });
	return process;
}

struct process_snapshot *look_snapshot_of(struct process *process)
{
	struct process_status status = { 0 };
	g_auto(GStrv) cmdline = process_cmdline(process);
	g_autofree char *groups = process_read_file(process, "cgroup", NULL);
	g_autofree char *mountinfo = proc_read(getpid(), "mountinfo");
	struct cgroup_memory cgroup;
	bool has_status = process_status(process, &status);
	struct process_snapshot *snapshot =
		named(process_pid(process), status.ppid, status.comm, cmdline);

	if (cgroup_memory(groups, mountinfo, &cgroup)) {
		snapshot->memory.cgroup_limit_bytes = (int64_t)cgroup.limit_bytes;
		snapshot->memory.cgroup_used_bytes = (int64_t)cgroup.used_bytes;
	}
	snapshot->memory.anon_bytes = has_status ? (int64_t)status.anon_bytes : NOT_MEASURED;
	snapshot->memory.shared_bytes = has_status ? (int64_t)status.shared_bytes : NOT_MEASURED;
	return snapshot;
}

struct process_snapshot *look_snapshot_of_core(const struct core_file *core)
{
	return named(core->pid, core->ppid, core->comm, core->cmdline);
}

/* A process may have several, such as Redis with glibc's beside its own. */
static const char *main_allocator(const struct look *look)
{
	const char *best = "none", *current = NULL;
	int64_t most_bytes = -1, bytes = 0;

	FOR_EACH(const struct arena_stats, arena, look->arenas) {
		bytes = g_strcmp0(arena->allocator, current) == 0 ? bytes : 0;
		bytes += arena->resident.heap_in_use_bytes + arena->resident.heap_free_bytes;
		current = arena->allocator;
		if (bytes > most_bytes) {
			most_bytes = bytes;
			best = current;
		}
	}
	return best;
}

void look_snapshot_fill(struct process_snapshot *process, struct look *look)
{
	process->look = look;
	process->allocator = g_strdup(main_allocator(look));
	process->duration_ns = look->time_ns;
	process->trend_window_ns = look->time_ns - look->first_look_ns;
	process->memory.rss_bytes = look->is_core ? NOT_MEASURED : look->rss_bytes;
	warnings_add_all(process->warnings, look->warnings);
}

struct snapshot *look_snapshot_merge(const struct snapshot *snapshot)
{
	const struct process_snapshot *first = snapshot_process(snapshot, 0);
	struct process_snapshot *sum = named(first->pid, first->ppid, first->comm, first->cmdline);
	g_autoptr(GPtrArray) looks = g_ptr_array_new();
	struct snapshot *merged = snapshot_new();

	sum->process_count = snapshot->processes->len;
	sum->end = first->end;
	sum->memory.anon_bytes = sum->memory.shared_bytes = 0;
	FOR_EACH_POINTER(const struct process_snapshot, process, snapshot->processes) {
		g_ptr_array_add(looks, process->look);
		sum->memory.anon_bytes =
			figure_add(sum->memory.anon_bytes, process->memory.anon_bytes);
		sum->memory.shared_bytes =
			figure_add(sum->memory.shared_bytes, process->memory.shared_bytes);
		if (process->end.reason == END_RUNNING)
			sum->end = process->end;
	}
	look_snapshot_fill(sum, look_sum((const struct look *const *)looks->pdata, looks->len));
	merged->wall_time_ns = snapshot->wall_time_ns;
	g_ptr_array_add(merged->processes, sum);
	return merged;
}
