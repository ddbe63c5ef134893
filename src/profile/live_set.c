#include "profile/live_set.h"

/* The most that glibc caches for a thread, and the cache itself. */
#define THREAD_CACHE_BLOCKS (64 * 7 + 1)

static uint32_t cpu_of(const struct event *event)
{
	return event->kind == EVENT_DEFERRED_FREE ? NO_CPU : event->cpu % NO_CPU;
}

static void count_unknown_frees(struct profile *profile, int64_t count, uint64_t time_ns)
{
	profile->quality.unknown_frees += count;
	series_change(&profile->vacancies, count, time_ns);
}

/* Takes a block out of its stack's live figures. Its entry stays retained. */
static struct weight count_free(struct profile *profile, const struct block *block,
				uint64_t time_ns)
{
	struct weight weight = block_weight(&profile->coverage, block);
	struct account *account = &stack_table_edit(&profile->stacks, block->stack)->account;
	account->frees += weight.blocks;
	account_count_interval(account, block, weight, time_ns);
	if (!block->uncertain) {
		profile_hold(profile, account, -weight.bytes, time_ns);
		account_pass(account, weight.bytes, block->born_ns, time_ns);
	}
	return weight;
}

/* Counts a block that was taken out of the live set as freed by this thread. */
static void count_death(struct profile *profile, struct profiled_thread *thread,
			const struct block *block, const struct death *death, uint64_t time_ns)
{
	struct weight weight = count_free(profile, block, time_ns);
	struct stack_entry *entry = stack_table_edit(&profile->stacks, block->stack);

	thread->stats.freed_bytes += weight.bytes;
	account_count_death(&entry->account, block, weight.blocks, death);
	stack_table_release(&profile->stacks, block->stack);
}

static void await_free(struct profile *profile, struct process_state *process,
		       const struct block *block, int64_t bytes)
{
	if (free_log_await(&process->frees, block->address, bytes, profile->latest_ns))
		count_unknown_frees(profile, -1, profile->latest_ns);
}

/* Ends a block that something later at its address shows to be gone. */
static void displace(struct profile *profile, struct process_state *process, struct block *block,
		     uint64_t time_ns)
{
	profile_touch_block(profile, process, block);

	struct weight weight = count_free(profile, block, time_ns);
	stack_table_release(&profile->stacks, block->stack);
	await_free(profile, process, block, weight.bytes);
}

/* Makes a block live, unless its address has already moved on. */
static void place(struct profile *profile, struct process_state *process, const struct block *block,
		  struct weight weight, uint64_t time_ns)
{
	struct stack_entry *entry = stack_table_edit(&profile->stacks, block->stack);
	struct block *slot = NULL;
	bool added = false;

	if (!free_log_has_later(&process->frees, block->address, block->born_ns))
		slot = table_insert(&process->blocks, block->address, &added);
	if (!slot || (!added && slot->born_ns > block->born_ns)) {
		entry->account.frees += weight.blocks;
		await_free(profile, process, block, weight.bytes);
		return;
	}
	if (!added)
		displace(profile, process, slot, time_ns);

	*slot = *block;
	slot->survey_parity = profile->stacks.survey_parity;
	stack_table_retain(&profile->stacks, block->stack);
	if (block->born_ns < process->uncertain_before_ns) {
		slot->uncertain = true;
		entry->doubted = true;
		profile->doubted_ns = profile->latest_ns;
		return;
	}
	profile_hold(profile, &entry->account, weight.bytes, time_ns);
	profile_see_level(profile, time_ns);
}

/* A block that is refused still shows that an older one at its address is gone. */
static void evict_older(struct profile *profile, struct process_state *process, uint64_t address,
			uint64_t time_ns)
{
	struct block *block = table_find(&process->blocks, address);
	if (block && block->born_ns <= time_ns) {
		displace(profile, process, block, time_ns);
		table_remove(&process->blocks, block);
	}
}

static void refuse(struct profile *profile, struct process_state *process,
		   const struct block *block)
{
	profile->quality.dropped_allocs++;
	profile->quality.hit_memory_limit = true;
	series_change(&profile->vacancies, -1, block->born_ns);
	evict_older(profile, process, block->address, block->born_ns);
}

static void allocate(struct profile *profile, struct process_state *process,
		     struct profiled_thread *thread, const struct event *event)
{
	bool resized = event->kind == EVENT_RESIZED;
	struct block block = {
		.address = event->block.address,
		.born_ns = profile_time(profile, event->time_ns),
		.size_bytes = MIN(event->block.size_bytes, BLOCK_MAX_BYTES),
		.cpu = cpu_of(event),
		.sample_shift = event->block.sample_shift,
	};
	uint32_t stack = NO_STACK_ENTRY;
	struct stack_use use = { process->pid, event->block.stack_id, block.address,
				 block.born_ns };

	if (!block.address)
		return;
	thread->last_unknown_frees = 0;
	thread->last_address = block.address;
	thread->last_born_ns = block.born_ns;
	if (!table_refuses(&process->blocks, block.address))
		stack = stack_table_find(&profile->stacks, &process->ids, &use);
	if (stack == NO_STACK_ENTRY) {
		refuse(profile, process, &block);
		return;
	}
	block.stack = stack;

	struct weight weight = block_weight(&profile->coverage, &block);
	struct account *account = &stack_table_edit(&profile->stacks, block.stack)->account;
	if (thread->vacated_address)
		account_count_refill(account, block.born_ns, thread->vacated_ns,
				     thread->vacated_address == block.address);
	account_count_alloc(account, block.size_bytes, weight, block.born_ns, resized);
	account_count_interval(account, &block, weight, block.born_ns);
	if (block.sample_shift) {
		interval_mean_add(&profile->intervals, block_interval(&profile->coverage, &block),
				  (double)weight.bytes);
		profile->coarsest_shift = MAX(profile->coarsest_shift, event->block.sample_shift);
		exposure_add_sample(&profile->exposure, block.sample_shift, block.born_ns);
		account->exposure = profile->exposure.samples;
	}
	thread->stats.allocs += weight.blocks;
	thread->stats.alloc_bytes += weight.bytes;
	if (resized)
		profile->reallocs += weight.blocks;
	else
		profile->class_allocs[size_class_of(block.size_bytes)] += weight.blocks;
	place(profile, process, &block, weight, block.born_ns);
}

/* Takes out the block that a free at this time is of, which still counts as live. False if it is
 * not in the live set. */
static bool take(struct profile *profile, struct process_state *process,
		 struct profiled_thread *thread, uint64_t address, struct death *death,
		 struct block *out)
{
	struct block *block = table_find(&process->blocks, address);
	if (!block || block->born_ns > death->time_ns)
		return false;

	profile_touch_block(profile, process, block);
	/* A detached thread may free other threads' stacks after its own cache. */
	if (!profile->coverage.from_start)
		thread->last_unknown_frees = 0;
	death->temporary =
		thread->last_address == address && thread->last_born_ns == block->born_ns;
	*out = *block;
	table_remove(&process->blocks, block);
	return true;
}

static bool free_tracked(struct profile *profile, struct process_state *process,
			 struct profiled_thread *thread, uint64_t address, struct death death)
{
	struct block block;

	if (!take(profile, process, thread, address, &death, &block))
		return false;
	count_death(profile, thread, &block, &death, death.time_ns);
	free_log_add(&process->frees, address, death.time_ns, FREE_MATCHED);
	if (block.born_ns < death.time_ns / 4) {
		thread->vacated_address = address;
		thread->vacated_ns = death.time_ns;
	}
	return true;
}

/* `unmatched` is what it counts as if no block awaits it. */
static void free_untracked(struct profile *profile, struct process_state *process,
			   struct profiled_thread *thread, uint64_t address, uint64_t time_ns,
			   enum free_state unmatched)
{
	int64_t bytes = 0;
	bool was_awaited = free_log_claim(&process->frees, address, time_ns, &bytes);
	enum free_state state = was_awaited ? FREE_MATCHED : unmatched;

	thread->stats.freed_bytes += bytes;
	free_log_add(&process->frees, address, time_ns, state);
	if (state != FREE_UNKNOWN)
		return;

	count_unknown_frees(profile, 1, time_ns);
	thread->last_unknown_frees += thread->last_unknown_frees < THREAD_CACHE_BLOCKS;
	thread->vacated_address = address;
	thread->vacated_ns = time_ns;
}

/* Takes the thread's open resize, if any, to have succeeded. */
static void close_resize(struct profile *profile, struct process_state *process,
			 struct profiled_thread *thread, uint64_t time_ns)
{
	struct resize *resize = &thread->resize;
	uint64_t address = resize->address;
	if (!address)
		return;

	resize->address = 0;
	if (resize->tracked) {
		count_death(profile, thread, &resize->block, &resize->death, time_ns);
		evict_older(profile, process, address, resize->death.time_ns);
		free_log_add(&process->frees, address, resize->death.time_ns, FREE_MATCHED);
	} else if (!free_tracked(profile, process, thread, address, resize->death)) {
		free_untracked(profile, process, thread, address, resize->death.time_ns,
			       FREE_UNKNOWN);
	}
}

/* The block counts as live until the result, but leaves the table: another thread may get its
 * address before then. */
static void open_resize(struct profile *profile, struct process_state *process,
			struct profiled_thread *thread, uint64_t address, struct death death)
{
	struct resize *resize = &thread->resize;

	*resize = (struct resize){ .address = address, .death = death };
	resize->tracked = take(profile, process, thread, address, &resize->death, &resize->block);
}

/* Takes the thread's open resize, if any, to have left its block as it was. */
static void undo_resize(struct profile *profile, struct process_state *process,
			struct profiled_thread *thread, uint64_t time_ns)
{
	struct resize *resize = &thread->resize;
	const struct block *block = &resize->block;

	if (resize->address && resize->tracked) {
		struct weight weight = block_weight(&profile->coverage, block);
		struct account *account =
			&stack_table_edit(&profile->stacks, block->stack)->account;
		if (!block->uncertain)
			profile_hold(profile, account, -weight.bytes, time_ns);
		place(profile, process, block, weight, time_ns);
		stack_table_release(&profile->stacks, block->stack);
	}
	resize->address = 0;
}

static void free_block(struct profile *profile, struct process_state *process,
		       struct profiled_thread *thread, uint64_t address, struct death death,
		       enum free_state unmatched)
{
	if (!address || free_tracked(profile, process, thread, address, death))
		return;

	struct resize *resize = &thread->resize;
	if (address == resize->address && !resize->freed && death.time_ns >= resize->death.time_ns)
		resize->freed = true;
	else
		free_untracked(profile, process, thread, address, death.time_ns, unmatched);
}

void live_set_apply(struct profile *profile, struct process_state *process,
		    const struct event *event)
{
	struct profiled_thread *thread =
		process_state_thread(process, &profile->threads, event->tid);
	struct death death = { profile_time(profile, event->time_ns), cpu_of(event), false };
	uint64_t address = event->block.address;

	if (event->kind == EVENT_DEFERRED_FREE) {
		free_block(profile, process, thread, address, death, FREE_UNKNOWN);
		return;
	}

	/* A free that passes its block on through a pointer meets the next free's probe too. While
	 * events come out of turn, two such frees may be of two blocks. */
	bool repeats =
		address == thread->just_freed && thread->just_freed_ns > process->frees.disorder_ns;
	thread->just_freed = event->kind == EVENT_FREE ? address : 0;
	thread->just_freed_ns = death.time_ns;
	if (event->kind == EVENT_FREE) {
		/* A thread that has moved on shows that its resize's result was lost. */
		if (address != thread->resize.address)
			close_resize(profile, process, thread, death.time_ns);
		free_block(profile, process, thread, address, death,
			   repeats ? FREE_REPEATED : FREE_UNKNOWN);
		return;
	}
	if (event->kind == EVENT_RESIZE_FAILED && !thread->resize.freed) {
		undo_resize(profile, process, thread, death.time_ns);
		return;
	}

	close_resize(profile, process, thread, death.time_ns);
	if (event->kind == EVENT_RELEASE)
		open_resize(profile, process, thread, address, death);
	else if (event_allocates(event->kind))
		allocate(profile, process, thread, event);
}

/* Most provisional entries serve a single block, and can be used again once it points past them. */
void live_set_forward(struct profile *profile, struct process_state *process,
		      const struct forwarding *forwarding)
{
	struct block *block = table_find(&process->blocks, forwarding->address);
	if (!block || block->stack != forwarding->from)
		return;

	profile_touch_block(profile, process, block);
	block->stack = forwarding->to;
	stack_table_release(&profile->stacks, forwarding->from);
}

void live_set_close_resizes(struct profile *profile, struct process_state *process)
{
	for (struct thread_entry *each = NULL; (each = table_next(&process->threads, each));)
		close_resize(profile, process, each->thread, profile->latest_ns);
}

void live_set_end_thread(struct profile *profile, struct process_state *process,
			 struct profiled_thread *thread, bool alone)
{
	if (alone) {
		/* glibc passes an exiting thread's cache through free a second time. That makes no
		 * room for anything, so it must not excuse a leak. After an attach, some of those
		 * frees may be real. */
		int64_t count = thread->last_unknown_frees;
		series_change(&profile->vacancies, -count, profile->latest_ns);
		if (profile->coverage.from_start && !profile->quality.dropped_allocs)
			profile->quality.unknown_frees -=
				MIN(count, profile->quality.unknown_frees);
		close_resize(profile, process, thread, profile->latest_ns);
	}
	/* A resize that the end of the process or of the run cuts short has not happened. */
	undo_resize(profile, process, thread, profile->latest_ns);
	threads_retire(&profile->threads, thread);
	process->last_thread = NULL;
}
