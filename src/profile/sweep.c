#include "profile/sweep.h"

#include "base/clock.h"

#define FIRST_BLOCKS 16384
/* Fewer may be a pool's first blocks, at the addresses of the chunks that it took from malloc. */
#define MANY_MISSING_FREES 8
#define LATEST_FREE_NS NS_PER_S

struct sweep {
	struct profile *profile;
	struct process_state *process;
	uint64_t time_ns;
	struct table_cursor cursor;
	bool (*visit)(void *block, void *sweep);
	bool others_go_on; /* other processes outlive this one */
	struct census_taker taker;
};

void sweep_doubt_block(struct profile *profile, struct process_state *process, struct block *block,
		       uint64_t time_ns)
{
	if (block->uncertain)
		return;

	profile_touch_block(profile, process, block);
	block->uncertain = true;
	struct stack_entry *entry = stack_table_edit(&profile->stacks, block->stack);
	entry->doubted = true;
	profile_hold(profile, &entry->account, -block_weight(&profile->coverage, block).bytes,
		     time_ns);
	profile->doubted_ns = profile->latest_ns;
}

static bool doubt_block(void *entry, void *context)
{
	struct block *block = entry;
	const struct sweep *sweep = context;

	if (block->born_ns < sweep->process->uncertain_before_ns)
		sweep_doubt_block(sweep->profile, sweep->process, block, sweep->time_ns);
	return true;
}

static bool leave_block(void *entry, void *context)
{
	struct block *block = entry;
	struct sweep *sweep = context;
	struct profile *profile = sweep->profile;

	profile_touch_block(profile, sweep->process, block);
	if (profile_keeps_remains(profile, sweep->process))
		census_count(&sweep->taker, block,
			     &stack_table_edit_extra(&profile->stacks, block->stack)->left);
	if (!block->uncertain) {
		struct stack_entry *stack = stack_table_edit(&profile->stacks, block->stack);
		int64_t bytes = block_weight(&profile->coverage, block).bytes;
		profile_hold(profile, &stack->account, -bytes, sweep->time_ns);
		if (sweep->others_go_on)
			account_pass(&stack->account, bytes, block->born_ns, sweep->time_ns);
	}
	stack_table_release(&profile->stacks, block->stack);
	return false;
}

static void enqueue(struct profile *profile, struct process_state *process, uint64_t time_ns,
		    bool (*visit)(void *block, void *sweep))
{
	struct sweep *sweep =
		NEW(struct sweep, .profile = profile, .process = g_rc_box_acquire(process),
		    .time_ns = time_ns, .visit = visit, .others_go_on = profile->running_count > 0);
	census_begin(&sweep->taker, &profile->coverage, time_ns, profile->allowance,
		     &profile->left);
	g_queue_push_tail(&profile->sweeps, sweep);
	sweep_advance(profile, FIRST_BLOCKS);
}

void sweep_uncertain(struct profile *profile, struct process_state *process, uint64_t before_ns,
		     uint64_t time_ns)
{
	if (before_ns <= process->uncertain_before_ns)
		return;
	process->uncertain_before_ns = before_ns;

	/* A sweep that has not begun will use the new time. */
	for (const GList *link = profile->sweeps.head; link; link = link->next) {
		const struct sweep *sweep = link->data;
		if (sweep->process == process && sweep->cursor.hash == 0)
			return;
	}
	enqueue(profile, process, time_ns, doubt_block);
}

/* If addresses come back that were never seen freed, and no loss explains it, the program frees
 * in a way that is not probed, such as an inlined copy. Any block may have gone that way. */
void sweep_check_frees(struct profile *profile, struct process_state *process, bool is_settled)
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

void sweep_ended(struct profile *profile, struct process_state *process, uint64_t time_ns)
{
	enqueue(profile, process, time_ns, leave_block);
}

static void drop_first(struct profile *profile)
{
	struct sweep *sweep = g_queue_pop_head(&profile->sweeps);

	census_end(&sweep->taker);
	process_state_unref(sweep->process);
	g_free(sweep);
	profile->sweeps_done++;
}

void sweep_advance(struct profile *profile, size_t blocks)
{
	struct sweep *sweep = g_queue_peek_head(&profile->sweeps);
	if (!sweep)
		return;

	for (size_t visited = 0; visited < blocks && !sweep->cursor.done; visited++)
		visited += table_walk(&sweep->process->blocks, &sweep->cursor, sweep->visit, sweep);
	if (sweep->cursor.done) {
		drop_first(profile);
		profile_see_level(profile, profile->latest_ns);
	}
}

bool sweep_has_ended_process(const struct profile *profile)
{
	for (const GList *link = profile->sweeps.head; link; link = link->next) {
		if (((const struct sweep *)link->data)->visit == leave_block)
			return true;
	}
	return false;
}

void sweep_cancel_all(struct profile *profile)
{
	while (profile->sweeps.length)
		drop_first(profile);
}
