#include "profile/apply.h"

#include "base/clock.h"
#include "profile/live_set.h"
#include "profile/ranges.h"
#include "profile/sweep.h"
#include "profile/touched_pages.h"

#define EVENTS_PER_SWEEP_STEP 256
#define SWEEP_BLOCKS_PER_TICK 32768
#define CLEAN_UP_CHECK_NS (50 * NS_PER_MS)
#define IDLE_PROCESS_NS (30 * NS_PER_S)

static struct process_state *put_process(struct profile *profile, uint32_t pid, uint64_t time_ns)
{
	profile->last_process = process_state_new(pid, time_ns, profile->allowance);
	g_hash_table_insert(profile->processes, GUINT_TO_POINTER(pid), profile->last_process);
	return profile->last_process;
}

static struct process_state *find_process(struct profile *profile, uint32_t pid, uint64_t time_ns)
{
	if (!profile->last_process || profile->last_process->pid != pid)
		profile->last_process =
			g_hash_table_lookup(profile->processes, GUINT_TO_POINTER(pid));
	return profile->last_process ?: put_process(profile, pid, time_ns);
}

/* False for what trails after a process's end, and does not mean that its pid is back. */
static bool start_process(struct profile *profile, struct process_state *process,
			  const struct event *event)
{
	if (process->follows_end) {
		bool is_exit = event->kind == EVENT_THREAD && event->thread.exited;
		if (is_exit || event->kind == EVENT_END || event->kind == EVENT_LOSS ||
		    profile_time(profile, event->time_ns) < process->since_ns)
			return false;
	}
	if (profile->process_count++ == 0)
		profile->first_pid = process->pid;
	profile->running_count++;
	process->running = true;
	return true;
}

static void sum_memory(struct profile *profile, const struct process_state *process, int64_t sign)
{
	profile->memory.rss_bytes += sign * (int64_t)process->memory.rss_bytes;
	profile->memory.anon_bytes += sign * (int64_t)process->memory.anon_bytes;
	profile->memory.first_anon_bytes += sign * (int64_t)process->first_anon_bytes;
	profile->memory.shared_bytes += sign * (int64_t)process->memory.shared_bytes;
	profile->memory.unmapped_memfd_bytes +=
		sign * (int64_t)process->memory.unmapped_memfd_bytes;
}

static void record_memory(struct profile *profile, uint64_t time_ns)
{
	series_change(&profile->rss, profile->memory.rss_bytes - profile->rss.level, time_ns);
	series_change(&profile->anon, profile->memory.anon_bytes - profile->anon.level, time_ns);
	series_change(&profile->shared, profile->memory.shared_bytes - profile->shared.level,
		      time_ns);
}

static void end_process(struct profile *profile, struct process_state *process, bool lives_on,
			uint64_t time_ns)
{
	process->lives_on = lives_on;
	for (struct thread_entry *each = NULL; (each = table_next(&process->threads, each));)
		live_set_end_thread(profile, process, each->thread, false);
	table_clear(&process->threads);
	sweep_check_frees(profile, process, true);
	/* Processes that are detached together end with what they all held. */
	int64_t held = profile->detaching ? profile->at_end.live_bytes : profile->held.level;
	profile->at_end =
		(struct timeline_point){ profile->latest_ns, held, profile->ticked.rss_bytes };
	if (process->lives_on && !profile->has_survivor && profile->process_count > 1) {
		stack_table_forget_left(&profile->stacks);
		profile->left = (struct census){ 0 };
	}
	profile->has_survivor |= process->lives_on;
	profile->detaching |= process->lives_on;
	profile->running_count--;
	sum_memory(profile, process, -1);
	record_memory(profile, time_ns);
	ranges_leave(profile, process, time_ns);
	touched_pages_leave(profile, process, time_ns);
	sweep_ended(profile, process, time_ns);
	put_process(profile, process->pid, time_ns)->follows_end = true;
}

static gboolean is_idle(void *pid G_GNUC_UNUSED, void *value, void *context)
{
	const struct process_state *process = value;
	const struct profile *profile = context;
	return !process->running &&
	       time_between(process->since_ns, profile->latest_ns) > IDLE_PROCESS_NS;
}

static void tidy(struct profile *profile)
{
	sweep_advance(profile, SWEEP_BLOCKS_PER_TICK);
	stack_table_expire(&profile->stacks, profile->latest_ns);
	if (profile->latest_ns - profile->pruned_ns > IDLE_PROCESS_NS) {
		profile->pruned_ns = profile->latest_ns;
		profile->last_process = NULL;
		g_hash_table_foreach_remove(profile->processes, is_idle, profile);
	}
}

static void mark_clean_up(struct clean_up_mark *mark, uint64_t time_ns, int64_t bytes)
{
	if (time_between(mark->checked_ns, time_ns) < CLEAN_UP_CHECK_NS)
		return;
	if (bytes >= mark->checked_bytes) {
		mark->time_ns = time_ns;
		mark->bytes = bytes;
	}
	mark->checked_ns = time_ns;
	mark->checked_bytes = bytes;
}

static void tick(struct profile *profile, struct process_state *process,
		 const struct memory_event *memory, uint64_t time_ns)
{
	int64_t anon_change_bytes = (int64_t)(memory->anon_bytes - process->memory.anon_bytes);

	sum_memory(profile, process, -1);
	process->memory = *memory;
	if (!process->has_memory)
		process->first_anon_bytes = memory->anon_bytes;
	process->has_memory = true;
	sum_memory(profile, process, 1);
	profile->ticked = profile->memory;
	profile->has_shared = !memory->lacks_shared;
	profile->detaching = false;
	record_memory(profile, time_ns);

	touched_pages_tick(profile, process, anon_change_bytes, time_ns);
	sweep_check_frees(profile, process, false);
	tidy(profile);
	mark_clean_up(&profile->before_clean_up, time_ns, profile->held.level);
	if (!profile->sweeps.length)
		timeline_mark(&profile->timeline,
			      (struct timeline_point){ time_ns, profile->held.level,
						       profile->memory.rss_bytes });
}

static void see_thread(struct profile *profile, struct process_state *process,
		       const struct event *event)
{
	if (event->tid == 0)
		return;

	struct profiled_thread *thread =
		process_state_thread(process, &profile->threads, event->tid);
	if (event->thread.name[0])
		memcpy(thread->stats.name, event->thread.name, sizeof(event->thread.name) - 1);
	if (event->thread.exited) {
		live_set_end_thread(profile, process, thread, event->thread.alone);
		table_remove(&process->threads, table_find(&process->threads, event->tid));
	}
}

static void see_loss(struct profile *profile, struct process_state *process,
		     const struct loss_event *loss, uint64_t time_ns)
{
	struct block *block = table_find(&process->blocks, loss->uncertain_address);
	if (block && block->born_ns <= time_ns)
		sweep_doubt_block(profile, process, block, time_ns);

	/* A block that waited for a lost result would look like a leak. */
	if (loss->dropped_allocs || loss->uncertain_before_ns)
		live_set_close_resizes(profile, process);
	sweep_uncertain(profile, process, profile_time(profile, loss->uncertain_before_ns),
			time_ns);
}

static void count_loss(struct profile *profile, const struct loss_event *loss)
{
	profile->quality.dropped_allocs += (int64_t)loss->dropped_allocs;
	profile->quality.dropped_frees += (int64_t)loss->dropped_frees;
	profile->quality.dropped_mappings += (int64_t)loss->dropped_mappings;
	profile->quality.hit_thread_limit |= loss->threads_full;
	series_change(&profile->vacancies, -(int64_t)loss->dropped_allocs, profile->latest_ns);
	if (loss->dropped_mappings)
		profile->mappings_doubted_ns = profile->latest_ns;
}

static void name_stack(struct profile *profile, struct process_state *process,
		       const struct stack_event *stack)
{
	struct forwarding forwarding;

	if (!stack_table_name(&profile->stacks, &process->ids, process->pid, stack, &forwarding))
		profile->quality.hit_memory_limit = true;
	if (forwarding.from != NO_STACK_ENTRY)
		live_set_forward(profile, process, &forwarding);
}

static void add_pause(struct profile *profile, struct span pause)
{
	profile->pauses = profile->pauses ?: g_new0(struct pauses, 1);
	pauses_add(profile->pauses, pause);
}

static void apply_to_running(struct profile *profile, struct process_state *process,
			     const struct event *event, uint64_t time_ns)
{
	if (event_is_of_touches(event->kind) || event_is_of_mapping(event->kind))
		touched_pages_apply(profile, process, event);

	if (event_is_of_block(event->kind))
		live_set_apply(profile, process, event);
	else if (event_is_of_mapping(event->kind) || event->kind == EVENT_OLDER_MAPPING ||
		 event->kind == EVENT_RESIDENT)
		ranges_apply(profile, process, event);
	else if (event->kind == EVENT_THREAD)
		see_thread(profile, process, event);
	else if (event->kind == EVENT_LOSS)
		see_loss(profile, process, &event->loss, time_ns);
	else if (event->kind == EVENT_PAUSE && profile->running_count == 1)
		add_pause(profile,
			  (struct span){ time_between(event->paused_ns, time_ns), time_ns });
	else if (event->kind == EVENT_TICK)
		tick(profile, process, &event->memory, time_ns);
	else if (event->kind == EVENT_END)
		end_process(profile, process, event_end_lives_on(event), time_ns);
}

void apply_event(struct profile *profile, const struct event *event)
{
	struct process_state *process = find_process(profile, event->pid, profile->latest_ns);
	if (event->kind == EVENT_STACK) {
		name_stack(profile, process, &event->stack);
		return;
	}
	if (process->running || start_process(profile, process, event)) {
		uint64_t time_ns = profile_time(profile, event->time_ns);
		profile->latest_ns = MAX(profile->latest_ns, time_ns);
		apply_to_running(profile, process, event, time_ns);
	}
	if (event->kind == EVENT_LOSS)
		count_loss(profile, &event->loss);
	if (profile->sweeps.length && ++profile->events_while_sweeping % EVENTS_PER_SWEEP_STEP == 0)
		sweep_advance(profile, 1);
}
