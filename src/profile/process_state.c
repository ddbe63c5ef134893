#include "profile/process_state.h"

struct process_state *process_state_new(uint32_t pid, uint64_t time_ns, struct allowance *allowance)
{
	struct process_state *process = g_rc_box_new0(struct process_state);

	allowance->used_bytes += sizeof(*process);
	process->pid = pid;
	process->since_ns = time_ns;
	process->ranges = span_tree_new();
	process->older_ranges = span_tree_new();
	process->touched.pages = span_tree_new();
	table_init(&process->blocks, sizeof(struct block), allowance);
	table_init(&process->threads, sizeof(struct thread_entry), allowance);
	table_init(&process->ids.named, sizeof(struct named_id), allowance);
	process->ids.cursor.done = true;
	free_log_init(&process->frees, allowance);
	return process;
}

static void clear_process(void *data)
{
	struct process_state *process = data;
	size_t ranges = g_tree_nnodes(process->ranges) + g_tree_nnodes(process->older_ranges);

	process->blocks.allowance->used_bytes -= sizeof(*process) + ranges * RANGE_COST_BYTES;
	g_tree_unref(process->ranges);
	g_tree_unref(process->older_ranges);
	process->blocks.allowance->used_bytes -=
		(size_t)g_tree_nnodes(process->touched.pages) * RANGE_COST_BYTES;
	g_tree_unref(process->touched.pages);
	table_clear(&process->blocks);
	table_clear(&process->threads);
	table_clear(&process->ids.named);
	free_log_destroy(&process->frees);
}

void process_state_unref(struct process_state *process)
{
	g_rc_box_release_full(process, clear_process);
}

struct profiled_thread *process_state_thread(struct process_state *process, struct threads *threads,
					     uint32_t tid)
{
	if (process->last_thread && process->last_thread->stats.tid == tid)
		return process->last_thread;
	if (tid == 0)
		return &threads->others;

	struct thread_entry *entry = table_find(&process->threads, tid);
	if (!entry) {
		bool added;
		entry = table_insert(&process->threads, tid, &added);
		entry->thread = threads_add(threads, tid);
	}
	process->last_thread = entry->thread;
	return entry->thread;
}
