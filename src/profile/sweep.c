/* Two events change every block of a process: a loss of frees makes them uncertain, and the
 * process's end turns them into a tally for each stack. Both are done a few thousand blocks at a
 * time. */
#include "profile/profile_state.h"

#define FIRST_BLOCKS 16384

struct sweep {
	struct profile *profile;
	struct member *member;
	uint64_t time_ns;
	struct table_cursor cursor;
	bool (*visit)(void *block, void *sweep);
	bool others_go_on; /* other processes outlive this one */
	struct census_taker taker;
};

void sweep_doubt_block(struct profile *profile, struct member *member, struct block *block,
		       uint64_t time_ns)
{
	if (block->uncertain)
		return;

	profile_touch_block(profile, member, block);
	block->uncertain = true;
	struct record *record = stack_book_edit(&profile->book, block->record);
	record->doubted = true;
	profile_hold(profile, &record->account, -block_weight(&profile->coverage, block).bytes,
		     time_ns);
	profile->doubted_ns = profile->latest_ns;
}

static bool doubt_block(void *entry, void *context)
{
	struct block *block = entry;
	const struct sweep *sweep = context;

	if (block->born_ns < sweep->member->uncertain_before_ns)
		sweep_doubt_block(sweep->profile, sweep->member, block, sweep->time_ns);
	return true;
}

static bool leave_block(void *entry, void *context)
{
	struct block *block = entry;
	struct sweep *sweep = context;
	struct profile *profile = sweep->profile;

	profile_touch_block(profile, sweep->member, block);
	if (profile_keeps_remains(profile, sweep->member))
		census_count(&sweep->taker, block,
			     &stack_book_edit_annex(&profile->book, block->record)->left);
	if (!block->uncertain) {
		struct account *account = &stack_book_edit(&profile->book, block->record)->account;
		int64_t bytes = block_weight(&profile->coverage, block).bytes;
		profile_hold(profile, account, -bytes, sweep->time_ns);
		if (sweep->others_go_on)
			account_pass(account, bytes, block->born_ns, sweep->time_ns);
	}
	stack_book_release(&profile->book, block->record);
	return false;
}

static void enqueue(struct profile *profile, struct member *member, uint64_t time_ns,
		    bool (*visit)(void *block, void *sweep))
{
	struct sweep *sweep = g_new(struct sweep, 1);

	*sweep = (struct sweep){
		.profile = profile,
		.member = g_rc_box_acquire(member),
		.time_ns = time_ns,
		.visit = visit,
		.others_go_on = profile->running_count > 0,
	};
	census_begin(&sweep->taker, &profile->coverage, time_ns, profile->allowance,
		     &profile->left);
	g_queue_push_tail(&profile->sweeps, sweep);
	sweep_advance(profile, FIRST_BLOCKS);
}

void sweep_uncertain(struct profile *profile, struct member *member, uint64_t before_ns,
		     uint64_t time_ns)
{
	if (before_ns <= member->uncertain_before_ns)
		return;
	member->uncertain_before_ns = before_ns;

	/* One that has not begun will use the new time. */
	for (const GList *link = profile->sweeps.head; link; link = link->next) {
		const struct sweep *sweep = link->data;
		if (sweep->member == member && sweep->cursor.hash == 0)
			return;
	}
	enqueue(profile, member, time_ns, doubt_block);
}

void sweep_ended(struct profile *profile, struct member *member, uint64_t time_ns)
{
	enqueue(profile, member, time_ns, leave_block);
}

static void drop_first(struct profile *profile)
{
	struct sweep *sweep = g_queue_pop_head(&profile->sweeps);

	census_end(&sweep->taker);
	member_unref(sweep->member);
	g_free(sweep);
	profile->sweeps_done++;
}

void sweep_advance(struct profile *profile, size_t blocks)
{
	struct sweep *sweep = g_queue_peek_head(&profile->sweeps);
	if (!sweep)
		return;

	for (size_t visited = 0; visited < blocks && !sweep->cursor.done; visited++)
		visited += table_walk(&sweep->member->blocks, &sweep->cursor, sweep->visit, sweep);
	if (sweep->cursor.done) {
		drop_first(profile);
		profile_see_level(profile, profile->latest_ns);
	}
}

bool sweep_has_ended_member(const struct profile *profile)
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
