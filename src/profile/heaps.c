#include "profile/heaps.h"

#include "base/clock.h"

/* Each doubt walks the whole live set, so one that closely follows another reaches ahead. */
#define FREQUENT_DOUBT_NS (10 * NS_PER_MS)
#define DOUBT_AHEAD_NS (100 * NS_PER_MS)

/* Reference-counted: each of its names holds it, and so does a thread that is emptying it. */
struct heap {
	uint64_t name;
	uint32_t references;
	/* Every block in it came with its name. Otherwise it may have been a thread's default since
	 * before the attach, or a record was lost. */
	uint64_t known_in_period;
	struct table addresses;
	GSList *aliases;
};

struct heap_name {
	uint64_t name;
	struct heap *heap;
	uint32_t tid; /* of an alias; otherwise 0 */
};

struct held_block {
	uint64_t address;
	uint64_t born_ns;
	struct heap *heap;
};

struct heap_thread {
	uint64_t tid;
	uint64_t next_address, next_heap;
	uint64_t released_address, released_ns;
	struct heap *emptying;
	uint64_t emptying_ns;
	uint32_t emptying_cpu;
	bool has_aliases;
};

struct heaps {
	struct table names;
	struct table blocks;
	struct table threads;
	struct allowance *allowance;
	bool sees_every_size;
	bool from_start;
	uint64_t period; /* from 1; each loss begins another */
	uint64_t doubted_ns;
	void (*emit)(void *context, struct event *event);
	void *context;
};

struct heaps *heaps_new(const struct coverage *coverage, struct allowance *allowance,
			void (*emit)(void *context, struct event *event), void *context)
{
	struct heaps *heaps = NEW(struct heaps, .allowance = allowance,
				  .sees_every_size = coverage_is_whole(coverage),
				  .from_start = coverage->from_start, .period = 1, .emit = emit,
				  .context = context);
	table_init(&heaps->names, sizeof(struct heap_name), allowance);
	table_init(&heaps->blocks, sizeof(struct held_block), allowance);
	table_init(&heaps->threads, sizeof(struct heap_thread), allowance);
	return heaps;
}

static void walk(struct table *table, bool (*keep)(void *entry, void *context), void *context)
{
	for (struct table_cursor cursor = { 0 }; !cursor.done;)
		table_walk(table, &cursor, keep, context);
}

static void release_heap(struct heaps *heaps, struct heap *heap)
{
	if (!heap || --heap->references)
		return;

	for (uint64_t *address = NULL; (address = table_next(&heap->addresses, address));)
		table_remove(&heaps->blocks, table_find(&heaps->blocks, *address));
	table_clear(&heap->addresses);
	g_slist_free(heap->aliases);
	heaps->allowance->used_bytes -= sizeof(*heap);
	g_free(heap);
}

static struct heap *find_heap(const struct heaps *heaps, uint64_t name)
{
	const struct heap_name *entry = table_find(&heaps->names, name);
	return entry ? entry->heap : NULL;
}

static void put_name(struct heaps *heaps, uint64_t name, struct heap *heap, uint32_t tid)
{
	bool added;
	struct heap_name *entry = table_insert(&heaps->names, name, &added);
	struct heap *before = added ? NULL : entry->heap;

	*entry = (struct heap_name){ name, heap, tid };
	heap->references++;
	release_heap(heaps, before);
}

static void drop_name(struct heaps *heaps, uint64_t name, struct heap *heap)
{
	struct heap_name *entry = table_find(&heaps->names, name);
	if (entry && entry->heap == heap) {
		table_remove(&heaps->names, entry);
		release_heap(heaps, heap);
	}
}

static void drop_names(struct heaps *heaps, struct heap *heap)
{
	heap->references++;
	for (const GSList *alias = heap->aliases; alias; alias = alias->next)
		drop_name(heaps, GPOINTER_TO_SIZE(alias->data), heap);
	drop_name(heaps, heap->name, heap);
	release_heap(heaps, heap);
}

static struct heap *add_heap(struct heaps *heaps, uint64_t name, uint64_t known_in_period)
{
	struct heap *heap = NEW(struct heap, .name = name, .known_in_period = known_in_period);
	heaps->allowance->used_bytes += sizeof(*heap);
	table_init(&heap->addresses, sizeof(uint64_t), heaps->allowance);
	put_name(heaps, name, heap, 0);
	return heap;
}

static struct heap *heap_named(struct heaps *heaps, uint64_t name)
{
	return find_heap(heaps, name) ?: add_heap(heaps, name, heaps->from_start);
}

static bool is_known(const struct heaps *heaps, const struct heap *heap)
{
	return heap->known_in_period == heaps->period;
}

static struct heap_thread *thread_of(struct heaps *heaps, uint32_t tid)
{
	bool added;
	struct heap_thread *thread = table_insert(&heaps->threads, tid, &added);
	if (added)
		*thread = (struct heap_thread){ .tid = tid };
	return thread;
}

/* Unless the block there is younger. */
static void forget_block(struct heaps *heaps, uint64_t address, uint64_t time_ns)
{
	struct held_block *block = table_find(&heaps->blocks, address);
	if (!block || block->born_ns > time_ns)
		return;

	struct table *addresses = &block->heap->addresses;
	table_remove(addresses, table_find(addresses, address));
	table_remove(&heaps->blocks, block);
}

static void hold_block(struct heaps *heaps, struct heap *heap, uint64_t address, uint64_t time_ns)
{
	if (table_find(&heaps->blocks, address))
		return;
	if (table_refuses(&heaps->blocks, address) || table_refuses(&heap->addresses, address)) {
		heap->known_in_period = 0;
		return;
	}

	bool added;
	table_insert(&heap->addresses, address, &added);
	*(struct held_block *)table_insert(&heaps->blocks, address, &added) =
		(struct held_block){ address, time_ns, heap };
}

static void doubt_all(struct heaps *heaps, uint64_t time_ns)
{
	if (time_ns <= heaps->doubted_ns)
		return;

	bool is_frequent = heaps->doubted_ns && time_ns - heaps->doubted_ns < FREQUENT_DOUBT_NS;
	heaps->doubted_ns = time_ns + (is_frequent ? DOUBT_AHEAD_NS : 0);
	heaps->emit(heaps->context,
		    &(struct event){ EVENT_LOSS, .time_ns = time_ns,
				     .loss.uncertain_before_ns = heaps->doubted_ns });
}

struct emptying {
	struct heaps *heaps;
	const struct heap_thread *thread;
	bool is_certain;
};

static bool end_block(void *address, void *context)
{
	const struct emptying *job = context;
	struct heaps *heaps = job->heaps;
	struct held_block *block = table_find(&heaps->blocks, table_key(address));
	struct event event = { .tid = job->thread->tid,
			       .cpu = job->thread->emptying_cpu,
			       .time_ns = job->thread->emptying_ns };
	if (block->born_ns > event.time_ns)
		return true;

	event.kind = job->is_certain ? EVENT_FREE : EVENT_LOSS;
	if (job->is_certain)
		event.block.address = block->address;
	else
		event.loss.uncertain_address = block->address;
	table_remove(&heaps->blocks, block);
	heaps->emit(heaps->context, &event);
	return false;
}

/* The frees are stamped when the call began: from then on, another thread may get the addresses. */
static void end_emptying(struct heaps *heaps, struct heap_thread *thread, bool succeeded)
{
	struct heap *heap = MOVE(thread->emptying);

	if (heap && succeeded) {
		struct heap *any = find_heap(heaps, HW_ANY_HEAP);
		walk(&heap->addresses, end_block, &(struct emptying){ heaps, thread, true });
		if (any)
			walk(&any->addresses, end_block,
			     &(struct emptying){ heaps, thread, false });
		if (!is_known(heaps, heap))
			doubt_all(heaps, thread->emptying_ns);
		if (heap->name > HW_ARENA_LIMIT)
			drop_names(heaps, heap);
	}
	release_heap(heaps, heap);
}

static void add_alias(struct heaps *heaps, struct heap_thread *thread, struct heap *heap,
		      uint64_t alias)
{
	if (find_heap(heaps, alias) == heap)
		return;
	if (!g_slist_find(heap->aliases, GSIZE_TO_POINTER(alias)))
		heap->aliases = g_slist_prepend(heap->aliases, GSIZE_TO_POINTER(alias));
	put_name(heaps, alias, heap, thread->tid);
	thread->has_aliases = true;
}

void heaps_change(struct heaps *heaps, const struct heap_event *event)
{
	struct heap_thread *thread = thread_of(heaps, event->tid);
	struct heap *heap = NULL;

	/* Any other change shows the call to be past failing, even if its end is never seen. */
	end_emptying(heaps, thread, event->change != HW_HEAP_KEPT);

	switch (event->change) {
	case HW_HEAP_HOLDS:
		thread->next_address = event->other;
		thread->next_heap = event->heap;
		break;
	case HW_HEAP_MADE:
	case HW_HEAP_DELETED:
		if ((heap = find_heap(heaps, event->heap)))
			drop_names(heaps, heap);
		if (event->change == HW_HEAP_MADE)
			add_heap(heaps, event->heap, heaps->period);
		break;
	case HW_HEAP_ALIAS:
		add_alias(heaps, thread, heap_named(heaps, event->heap), event->other);
		break;
	case HW_HEAP_EMPTYING:
	case HW_HEAP_DESTROYED:
		thread->emptying = heap_named(heaps, event->heap);
		thread->emptying->references++;
		thread->emptying_ns = event->time_ns;
		thread->emptying_cpu = event->cpu;
		if (event->change == HW_HEAP_DESTROYED)
			end_emptying(heaps, thread, true);
		break;
	case HW_HEAP_EVICTED:
		forget_block(heaps, event->other, event->time_ns);
		heaps->emit(heaps->context,
			    &(struct event){ EVENT_LOSS, .time_ns = event->time_ns,
					     .loss.uncertain_address = event->other });
		break;
	case HW_HEAP_UNKNOWN_FREE:
		doubt_all(heaps, event->time_ns);
		break;
	case HW_HEAP_EMPTIED:
	case HW_HEAP_KEPT:
		break;
	}
}

/* A block that is resized in place stays in its heap, whichever the call names. */
static void see_block(struct heaps *heaps, const struct event *event)
{
	struct heap_thread *thread = thread_of(heaps, event->tid);
	uint64_t address = event->block.address;
	uint64_t name = address == thread->next_address ? thread->next_heap : 0;
	uint64_t old = thread->released_address;
	bool allocates = event_allocates(event->kind);

	thread->next_address = 0;
	thread->released_address = event->kind == EVENT_RELEASE ? address : 0;
	if (event->kind == EVENT_RESIZED && address == old) {
		if (!heaps->sees_every_size)
			hold_block(heaps, heap_named(heaps, HW_ANY_HEAP), address, event->time_ns);
		return;
	}

	if (old && event->kind != EVENT_RESIZE_FAILED)
		forget_block(heaps, old, thread->released_ns);
	thread->released_ns = event->time_ns;
	if (allocates)
		forget_block(heaps, address, event->time_ns);
	if (allocates && name)
		hold_block(heaps, heap_named(heaps, name), address, event->time_ns);
}

struct departure {
	struct heaps *heaps;
	uint32_t tid; /* 0 for all names */
};

static bool stays_after(void *entry, void *context)
{
	const struct heap_name *name = entry;
	const struct departure *departure = context;
	bool stays = departure->tid && name->tid != departure->tid;

	if (!stays)
		release_heap(departure->heaps, name->heap);
	return stays;
}

static void see_thread_exit(struct heaps *heaps, uint32_t tid)
{
	struct heap_thread *thread = table_find(&heaps->threads, tid);
	if (!thread)
		return;

	end_emptying(heaps, thread, true);
	if (thread->has_aliases)
		walk(&heaps->names, stays_after, &(struct departure){ heaps, tid });
	table_remove(&heaps->threads, thread);
}

/* `succeeded` is taken for the outcome of each call that is still emptying a heap. */
static void clear(struct heaps *heaps, bool succeeded)
{
	for (struct heap_thread *thread = NULL; (thread = table_next(&heaps->threads, thread));)
		end_emptying(heaps, thread, succeeded);
	walk(&heaps->names, stays_after, &(struct departure){ heaps, 0 });
	table_clear(&heaps->threads);
	table_clear(&heaps->names);
	table_clear(&heaps->blocks);
}

void heaps_see(struct heaps *heaps, const struct event *event)
{
	if (event->kind == EVENT_LOSS && event->loss.uncertain_before_ns)
		heaps->period++;
	if (!heaps->names.count && !heaps->threads.count)
		return;

	if (event->kind == EVENT_FREE || event->kind == EVENT_DEFERRED_FREE)
		forget_block(heaps, event->block.address, event->time_ns);
	else if (event_is_of_block(event->kind))
		see_block(heaps, event);
	else if (event->kind == EVENT_THREAD && event->thread.exited)
		see_thread_exit(heaps, event->tid);
	else if (event->kind == EVENT_END)
		clear(heaps, true);
}

/* If the heap's blocks are not all known, any block may be in it, so none is kept. */
static void leave_out(const struct heaps *heaps, const struct heap *heap, struct block_list *list)
{
	size_t kept = 0;

	for (size_t i = 0; i < list->count && is_known(heaps, heap); i++) {
		const struct held_block *block =
			table_find(&heaps->blocks, list->blocks[i].address);
		if (!block || (block->heap != heap && block->heap->name != HW_ANY_HEAP))
			list->blocks[kept++] = list->blocks[i];
	}
	list->left_out += list->count - kept;
	list->count = kept;
}

void heaps_leave_out_emptying(struct heaps *heaps, struct block_list *list)
{
	for (struct heap_thread *thread = NULL; (thread = table_next(&heaps->threads, thread));) {
		if (thread->emptying)
			leave_out(heaps, thread->emptying, list);
	}
}

void heaps_free(struct heaps *heaps)
{
	if (heaps)
		clear(heaps, false);
	g_free(heaps);
}
