/* The profile's sink. Most of what a block's event costs is waiting for memory, so such events
 * wait in a short queue while what they will need is loaded. */
#include "profile/profile.h"

#include "profile/apply.h"
#include "profile/sweep.h"
#include "profile/touched_pages.h"

#define CACHE_LINE_BYTES 64
/* Fewer blocks or stacks than this stay in the cache. */
#define CACHED_ITEMS 4096

static struct queued_event *queued(struct intake *intake, uint32_t number)
{
	return &intake->events[number % INTAKE_EVENTS];
}

static void prefetch_entry(const struct profile *profile, const struct process_state *process,
			   const struct queued_event *event)
{
	uint32_t index = NO_STACK_ENTRY;

	if (event_allocates(event->kind)) {
		index = stack_ids_find(&process->ids, event->block.stack_id);
	} else {
		const struct block *block = table_find(&process->blocks, event->block.address);
		index = block ? block->stack : NO_STACK_ENTRY;
	}
	if (index == NO_STACK_ENTRY)
		return;

	const char *entry = (const char *)stack_table_at(&profile->stacks, index);
	for (size_t at = 0; at < sizeof(struct stack_entry) + CACHE_LINE_BYTES;
	     at += CACHE_LINE_BYTES) {
		__builtin_prefetch(entry + at);
		/* GCC deletes a loop that does nothing but prefetch. */
		__asm__ volatile("");
	}
}

/* Each load gives the address of the next, so each is for an event further along the queue.
 * It guesses that they are all of the process that was seen last. */
static void prefetch(struct profile *profile)
{
	struct intake *intake = &profile->intake;
	const struct queued_event *first = queued(intake, intake->added - 1);
	const struct queued_event *second = queued(intake, intake->added - INTAKE_EVENTS / 4);
	const struct queued_event *third = queued(intake, intake->added - INTAKE_EVENTS * 5 / 8);
	const struct process_state *process = profile->last_process;

	if (!process || process->blocks.count + profile->stacks.entries.length < CACHED_ITEMS)
		return;
	table_prefetch_group(&process->blocks, first->block.address);
	table_prefetch_entry(&process->blocks, second->block.address);
	if (profile->stacks.entries.length < CACHED_ITEMS)
		return;
	if (event_allocates(first->kind))
		table_prefetch_group(&process->ids.named, first->block.stack_id);
	if (event_allocates(second->kind))
		table_prefetch_entry(&process->ids.named, second->block.stack_id);
	prefetch_entry(profile, process, third);
}

static void apply_oldest(struct profile *profile)
{
	const struct queued_event *oldest = queued(&profile->intake, profile->intake.applied++);
	struct event event;

	event.kind = oldest->kind;
	event.pid = oldest->pid;
	event.tid = oldest->tid;
	event.cpu = oldest->cpu;
	event.time_ns = oldest->time_ns;
	event.block = oldest->block;
	apply_event(profile, &event);
}

void profile_flush(struct profile *profile)
{
	while (profile->intake.applied != profile->intake.added)
		apply_oldest(profile);
}

static void deliver(struct sink *sink, const struct event *event)
{
	struct profile *profile = (struct profile *)sink;
	struct intake *intake = &profile->intake;

	if (!event_is_of_block(event->kind)) {
		profile_flush(profile);
		apply_event(profile, event);
		return;
	}

	if (intake->added - intake->applied == INTAKE_EVENTS)
		apply_oldest(profile);
	struct queued_event *newest = queued(intake, intake->added++);
	*newest = (struct queued_event){ event->kind, event->pid,     event->tid,
					 event->cpu,  event->time_ns, event->block };
	prefetch(profile);
}

struct profile *profile_new(const struct coverage *coverage, uint64_t start_ns,
			    struct allowance *allowance)
{
	struct profile *profile =
		NEW(struct profile, .sink.deliver = deliver, .coverage = *coverage,
		    .start_ns = start_ns, .allowance = allowance,
		    .processes = g_hash_table_new_full(NULL, NULL, NULL,
						       (GDestroyNotify)process_state_unref),
		    .ticked = { NOT_MEASURED, NOT_MEASURED, .first_anon_bytes = NOT_MEASURED },
		    .outflows = ARRAY_OF(struct outflow));
	allowance->used_bytes += sizeof(*profile);
	stack_table_init(&profile->stacks, allowance);
	threads_init(&profile->threads, allowance);
	timeline_init(&profile->timeline);
	kind_history_init(&profile->kinds, allowance);
	return profile;
}

void profile_free(struct profile *profile)
{
	if (!profile)
		return;

	if (profile->survey.link)
		profile_detach_survey(profile);
	sweep_cancel_all(profile);
	g_hash_table_unref(profile->processes);
	g_array_unref(profile->outflows);
	stack_table_destroy(&profile->stacks);
	threads_destroy(&profile->threads);
	timeline_destroy(&profile->timeline);
	kind_history_destroy(&profile->kinds);
	g_free(profile->pauses);
	profile->allowance->used_bytes -= sizeof(*profile);
	g_free(profile);
}

void profile_add_kinds(struct profile *profile, uint32_t pid, struct kind_count *count)
{
	g_autoptr(GArray) running = ARRAY_OF(uint32_t);
	GHashTableIter each;

	profile_flush(profile);
	g_hash_table_iter_init(&each, profile->processes);
	for (const struct process_state *process;
	     g_hash_table_iter_next(&each, NULL, (void **)&process);) {
		/* The last look at a process comes after its detach. */
		if (process->running || (process->pid == pid && profile->process_count <= 1))
			g_array_append_val(running, process->pid);
	}
	kind_history_add(&profile->kinds, pid, count, running);
}

uint64_t profile_start_ns(const struct profile *profile)
{
	return profile->start_ns;
}

uint64_t profile_key_of_stack(const struct profile *profile, uint32_t pid, uint64_t id)
{
	const struct process_state *process =
		g_hash_table_lookup(profile->processes, GUINT_TO_POINTER(pid));
	uint32_t index = process ? stack_ids_find(&process->ids, id) : NO_STACK_ENTRY;

	if (index == NO_STACK_ENTRY)
		return stack_key(NO_NODE, STACK_BROKEN);
	const struct stack_entry *entry = stack_table_at(&profile->stacks, index);
	return stack_key(entry->node, entry->end);
}

struct stack_event profile_stack_of_key(const struct profile *profile, uint64_t key, GArray *frames)
{
	const struct frame_tree *tree = &profile->stacks.tree;

	g_array_set_size(frames, 0);
	for (uint32_t index = (uint32_t)key; index != NO_NODE;) {
		const struct stack_node *node = slab_at(&tree->nodes, index);
		g_array_append_vals(frames, slab_at(&tree->frames, node->location), 1);
		index = node->caller;
	}
	return (struct stack_event){ .depth = frames->len,
				     .end = key >> 32,
				     .frames = (const void *)frames->data };
}

GArray *profile_pages_to_check(struct profile *profile, uint32_t pid, bool all)
{
	struct process_state *process =
		g_hash_table_lookup(profile->processes, GUINT_TO_POINTER(pid));
	return process ? touched_pages_to_check(process, all) : NULL;
}

struct sink *profile_sink(struct profile *profile)
{
	return &profile->sink;
}
