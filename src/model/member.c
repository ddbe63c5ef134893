/* One process of a profile, and its threads. */
#include "model/profile_state.h"

struct member *member_new(uint32_t pid, uint64_t time_ns, struct memory_budget *budget)
{
	struct member *member = g_rc_box_new0(struct member);

	budget->used_bytes += sizeof(*member);
	member->pid = pid;
	member->since_ns = time_ns;
	member->ranges = ranges_new();
	table_init(&member->blocks, sizeof(struct block), budget);
	table_init(&member->vacated, sizeof(uint64_t), budget);
	table_init(&member->threads, sizeof(struct thread_entry), budget);
	stack_ids_init(&member->ids, budget);
	free_log_init(&member->frees, budget);
	return member;
}

static void clear_member(void *data)
{
	struct member *member = data;

	member->blocks.budget->used_bytes -= sizeof(*member);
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

struct retirement {
	struct profile *profile;
	struct member *member;
};

static bool retire(void *entry, void *context)
{
	struct thread *thread = ((struct thread_entry *)entry)->thread;
	const struct retirement *retirement = context;

	live_set_close_resize(retirement->profile, retirement->member, thread);
	threads_retire(&retirement->profile->threads, thread);
	retirement->member->last_thread = NULL;
	return false;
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
		if (event->thread.alone)
			live_set_discount_thread_cache(profile, entry->thread);
		retire(entry, &(struct retirement){ profile, member });
		table_remove(&member->threads, entry);
	}
}

void member_retire_threads(struct profile *profile, struct member *member)
{
	for (struct table_cursor cursor = { 0 }; !cursor.done;)
		table_walk(&member->threads, &cursor, retire,
			   &(struct retirement){ profile, member });
}
