/* One process of a profile, and its threads. */
#include "base/clock.h"
#include "profile/profile_state.h"

/* Fewer may be a pool's first blocks, at the addresses of the chunks that it took from malloc. */
#define MANY_MISSING_FREES 8
#define LATEST_FREE_NS NS_PER_S

struct member *member_new(uint32_t pid, uint64_t time_ns, struct allowance *allowance)
{
	struct member *member = g_rc_box_new0(struct member);

	allowance->used_bytes += sizeof(*member);
	member->pid = pid;
	member->since_ns = time_ns;
	member->ranges = ranges_new();
	table_init(&member->blocks, sizeof(struct block), allowance);
	table_init(&member->vacated, sizeof(uint64_t), allowance);
	table_init(&member->threads, sizeof(struct thread_entry), allowance);
	stack_ids_init(&member->ids, allowance);
	free_log_init(&member->frees, allowance);
	return member;
}

static void clear_member(void *data)
{
	struct member *member = data;

	member->blocks.allowance->used_bytes -= sizeof(*member);
	g_tree_unref(member->ranges);
	table_clear(&member->blocks);
	table_clear(&member->vacated);
	table_clear(&member->threads);
	stack_ids_destroy(&member->ids);
	free_log_destroy(&member->frees);
}

void member_unref(struct member *member)
{
	g_rc_box_release_full(member, clear_member);
}

struct thread *member_thread(struct profile *profile, struct member *member, uint32_t tid)
{
	if (member->last_thread && member->last_thread->stats.tid == tid)
		return member->last_thread;
	if (tid == 0)
		return &profile->threads.others;

	struct thread_entry *entry = table_find(&member->threads, tid);
	if (!entry) {
		bool added;
		entry = table_insert(&member->threads, tid, &added);
		entry->thread = threads_add(&profile->threads, tid);
	}
	member->last_thread = entry->thread;
	return entry->thread;
}

struct visit {
	void (*call)(struct thread *thread, void *context);
	void *context;
};

static bool visit_entry(void *entry, void *context)
{
	const struct visit *visit = context;
	visit->call(((struct thread_entry *)entry)->thread, visit->context);
	return true;
}

void member_each_thread(struct member *member, void (*visit)(struct thread *thread, void *context),
			void *context)
{
	for (struct table_cursor cursor = { 0 }; !cursor.done;)
		table_walk(&member->threads, &cursor, visit_entry,
			   &(struct visit){ visit, context });
}

struct scope {
	struct profile *profile;
	struct member *member;
};

static void close_resize(struct thread *thread, void *context)
{
	const struct scope *scope = context;
	live_set_close_resize(scope->profile, scope->member, thread, scope->profile->latest_ns);
}

void member_see_loss(struct profile *profile, struct member *member, const struct loss_event *loss,
		     uint64_t time_ns)
{
	struct block *block = table_find(&member->blocks, loss->uncertain_address);
	if (block && block->born_ns <= time_ns)
		sweep_doubt_block(profile, member, block, time_ns);

	/* A block that waited for a lost result would look like a leak. */
	if (loss->dropped_allocs || loss->uncertain_before_ns)
		member_each_thread(member, close_resize, &(struct scope){ profile, member });
	sweep_uncertain(profile, member, profile_time(profile, loss->uncertain_before_ns), time_ns);
}

/* If addresses are given out again that were never seen freed, and no loss explains it, the program
 * has a way to free that is not probed, such as an inlined copy. Any block may have gone that way.
 */
void member_check_frees(struct profile *profile, struct member *member, bool is_settled)
{
	const struct quality *quality = &profile->quality;

	if (member->frees.awaited_count < MANY_MISSING_FREES || member->uncertain_before_ns ||
	    quality->dropped_allocs || quality->dropped_frees) {
		member->frees_missing_since_ns = 0;
		return;
	}
	if (!member->frees_missing_since_ns)
		member->frees_missing_since_ns = profile->latest_ns;
	if (is_settled || profile->latest_ns - member->frees_missing_since_ns > LATEST_FREE_NS)
		sweep_uncertain(profile, member, UINT64_MAX, profile->latest_ns);
}

/* A resize that the end of the process or of the run cuts short has not happened. */
static void retire(struct thread *thread, void *context)
{
	const struct scope *scope = context;

	live_set_undo_resize(scope->profile, scope->member, thread, scope->profile->latest_ns);
	threads_retire(&scope->profile->threads, thread);
	scope->member->last_thread = NULL;
}

void member_see_thread(struct profile *profile, struct member *member, const struct event *event)
{
	if (event->tid == 0)
		return;

	char *name = member_thread(profile, member, event->tid)->stats.name;
	if (event->thread.name[0])
		memcpy(name, event->thread.name, sizeof(event->thread.name) - 1);
	if (event->thread.exited) {
		struct thread_entry *entry = table_find(&member->threads, event->tid);
		struct scope scope = { profile, member };
		if (event->thread.alone) {
			live_set_discount_thread_cache(profile, entry->thread);
			close_resize(entry->thread, &scope);
		}
		retire(entry->thread, &scope);
		table_remove(&member->threads, entry);
	}
}

void member_retire_threads(struct profile *profile, struct member *member)
{
	member_each_thread(member, retire, &(struct scope){ profile, member });
	table_clear(&member->threads);
}
