/* One process of a profile, and its threads. */
#include "base/clock.h"
#include "profile/profile_state.h"

/* Fewer may be a pool's first blocks, at the addresses of the chunks that it took from malloc. */
#define MANY_MISSING_FREES 8
#define LATEST_FREE_NS NS_PER_S

struct process_state *process_state_new(uint32_t pid, uint64_t time_ns, struct allowance *allowance)
{
	struct process_state *process = g_rc_box_new0(struct process_state);

	allowance->used_bytes += sizeof(*process);
	process->pid = pid;
	process->since_ns = time_ns;
	process->ranges = ranges_new();
	table_init(&process->blocks, sizeof(struct block), allowance);
	table_init(&process->vacated, sizeof(uint64_t), allowance);
	table_init(&process->threads, sizeof(struct thread_entry), allowance);
	stack_ids_init(&process->ids, allowance);
	free_log_init(&process->frees, allowance);
	return process;
}

static void clear_process(void *data)
{
	struct process_state *process = data;

	process->blocks.allowance->used_bytes -= sizeof(*process);
	g_tree_unref(process->ranges);
	table_clear(&process->blocks);
	table_clear(&process->vacated);
	table_clear(&process->threads);
	stack_ids_destroy(&process->ids);
	free_log_destroy(&process->frees);
}

void process_state_unref(struct process_state *process)
{
	g_rc_box_release_full(process, clear_process);
}

struct profiled_thread *process_state_thread(struct profile *profile, struct process_state *process,
					     uint32_t tid)
{
	if (process->last_thread && process->last_thread->stats.tid == tid)
		return process->last_thread;
	if (tid == 0)
		return &profile->threads.others;

	struct thread_entry *entry = table_find(&process->threads, tid);
	if (!entry) {
		bool added;
		entry = table_insert(&process->threads, tid, &added);
		entry->thread = threads_add(&profile->threads, tid);
	}
	process->last_thread = entry->thread;
	return entry->thread;
}

struct visit {
	void (*call)(struct profiled_thread *thread, void *context);
	void *context;
};

static bool visit_entry(void *entry, void *context)
{
	const struct visit *visit = context;
	visit->call(((struct thread_entry *)entry)->thread, visit->context);
	return true;
}

void process_state_each_thread(struct process_state *process,
			       void (*visit)(struct profiled_thread *thread, void *context),
			       void *context)
{
	for (struct table_cursor cursor = { 0 }; !cursor.done;)
		table_walk(&process->threads, &cursor, visit_entry,
			   &(struct visit){ visit, context });
}

struct scope {
	struct profile *profile;
	struct process_state *process;
};

static void close_resize(struct profiled_thread *thread, void *context)
{
	const struct scope *scope = context;
	live_set_close_resize(scope->profile, scope->process, thread, scope->profile->latest_ns);
}

void process_see_loss(struct profile *profile, struct process_state *process,
		      const struct loss_event *loss, uint64_t time_ns)
{
	struct block *block = table_find(&process->blocks, loss->uncertain_address);
	if (block && block->born_ns <= time_ns)
		sweep_doubt_block(profile, process, block, time_ns);

	/* A block that waited for a lost result would look like a leak. */
	if (loss->dropped_allocs || loss->uncertain_before_ns)
		process_state_each_thread(process, close_resize,
					  &(struct scope){ profile, process });
	sweep_uncertain(profile, process, profile_time(profile, loss->uncertain_before_ns),
			time_ns);
}

/* If addresses are given out again that were never seen freed, and no loss explains it, the program
 * has a way to free that is not probed, such as an inlined copy. Any block may have gone that way.
 */
void process_check_frees(struct profile *profile, struct process_state *process, bool is_settled)
{
	const struct quality *quality = &profile->quality;

	if (process->frees.awaited_count < MANY_MISSING_FREES || process->uncertain_before_ns ||
	    quality->dropped_allocs || quality->dropped_frees) {
		process->frees_missing_since_ns = 0;
		return;
	}
	if (!process->frees_missing_since_ns)
		process->frees_missing_since_ns = profile->latest_ns;
	if (is_settled || profile->latest_ns - process->frees_missing_since_ns > LATEST_FREE_NS)
		sweep_uncertain(profile, process, UINT64_MAX, profile->latest_ns);
}

/* A resize that the end of the process or of the run cuts short has not happened. */
static void retire(struct profiled_thread *thread, void *context)
{
	const struct scope *scope = context;

	live_set_undo_resize(scope->profile, scope->process, thread, scope->profile->latest_ns);
	threads_retire(&scope->profile->threads, thread);
	scope->process->last_thread = NULL;
}

void process_see_thread(struct profile *profile, struct process_state *process,
			const struct event *event)
{
	if (event->tid == 0)
		return;

	char *name = process_state_thread(profile, process, event->tid)->stats.name;
	if (event->thread.name[0])
		memcpy(name, event->thread.name, sizeof(event->thread.name) - 1);
	if (event->thread.exited) {
		struct thread_entry *entry = table_find(&process->threads, event->tid);
		struct scope scope = { profile, process };
		if (event->thread.alone) {
			live_set_discount_thread_cache(profile, entry->thread);
			close_resize(entry->thread, &scope);
		}
		retire(entry->thread, &scope);
		table_remove(&process->threads, entry);
	}
}

void process_retire_threads(struct profile *profile, struct process_state *process)
{
	process_state_each_thread(process, retire, &(struct scope){ profile, process });
	table_clear(&process->threads);
}
