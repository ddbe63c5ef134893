#include "profile/stack_table.h"

#include "base/clock.h"

#define MAX_USERS 0xffffff
/* A stack's rows in snapshots and reports take more than its entry, and are charged with it.
 * So are those of an id that is not named yet, or a burst of them would overshoot the allowance. */
#define REPORTING_BYTES 640
#define GENERATIONS_KEPT 8
#define PENDING_KEPT 1024
#define PENDING_PATIENCE_NS (60 * NS_PER_S)

struct pending_id {
	uint64_t key;
	uint64_t first_address;
	uint64_t first_ns;
	uint32_t stack;
};

struct extra_entry {
	uint64_t key;
	struct stack_extra extra;
};

void stack_table_init(struct stack_table *stacks, struct allowance *allowance)
{
	*stacks = (struct stack_table){ .first_unused = NO_STACK_ENTRY, .allowance = allowance };
	frame_tree_init(&stacks->tree, allowance);
	slab_init(&stacks->entries, sizeof(struct stack_entry), allowance);
	table_init(&stacks->by_frames, sizeof(struct index_entry), allowance);
	table_init(&stacks->pending, sizeof(struct pending_id), allowance);
	table_init(&stacks->extras, sizeof(struct extra_entry), allowance);
}

static void free_mapped(struct stack_table *stacks, struct mapped_account *mapped)
{
	stacks->allowance->used_bytes -= mapped ? sizeof(*mapped) : 0;
	g_free(mapped);
}

static void free_touched(struct stack_table *stacks, struct touch_account *touched)
{
	stacks->allowance->used_bytes -= touched ? sizeof(*touched) : 0;
	g_free(touched);
}

void stack_table_destroy(struct stack_table *stacks)
{
	for (struct extra_entry *slot = NULL; (slot = table_next(&stacks->extras, slot));) {
		free_mapped(stacks, slot->extra.mapped);
		free_touched(stacks, slot->extra.touched);
	}
	table_clear(&stacks->extras);
	stacks->allowance->used_bytes -=
		(stacks->pending.count + stacks->by_frames.count) * REPORTING_BYTES;
	table_clear(&stacks->pending);
	table_clear(&stacks->by_frames);
	slab_destroy(&stacks->entries);
	frame_tree_destroy(&stacks->tree);
}

static uint32_t add_entry(struct stack_table *stacks)
{
	struct stack_entry fresh = { .state = STACK_PROVISIONAL,
				     .survey_parity = stacks->survey_parity };
	uint32_t index = stacks->first_unused;
	if (index == NO_STACK_ENTRY)
		return slab_append(&stacks->entries, &fresh);

	struct stack_entry *entry = stack_table_touch(stacks, index);
	stacks->first_unused = entry->next;
	*entry = fresh;
	return index;
}

static void recycle_if_idle(struct stack_table *stacks, uint32_t index)
{
	struct stack_entry *entry = stack_table_touch(stacks, index);
	if (entry->state != STACK_FORWARDING || entry->users)
		return;
	entry->state = STACK_UNUSED;
	entry->next = stacks->first_unused;
	stacks->first_unused = index;
}

void stack_table_retain(struct stack_table *stacks, uint32_t index)
{
	struct stack_entry *entry = stack_table_at(stacks, index);
	if (entry->state != STACK_NAMED && entry->users < MAX_USERS)
		entry->users++;
}

void stack_table_release(struct stack_table *stacks, uint32_t index)
{
	struct stack_entry *entry = stack_table_at(stacks, index);
	if (entry->state != STACK_NAMED && entry->users < MAX_USERS) {
		entry->users--;
		recycle_if_idle(stacks, index);
	}
}

const struct stack_extra *stack_table_extra(const struct stack_table *stacks, uint32_t index)
{
	if (!stack_table_at(stacks, index)->has_extra)
		return NULL;
	return &((struct extra_entry *)table_find(&stacks->extras, index))->extra;
}

struct stack_extra *stack_table_edit_extra(struct stack_table *stacks, uint32_t index)
{
	index = stack_table_follow(stacks, index);
	stack_table_touch(stacks, index)->has_extra = true;

	bool added;
	struct extra_entry *slot = table_insert(&stacks->extras, index, &added);
	if (added)
		slot->extra = (struct stack_extra){ 0 };
	return &slot->extra;
}

struct mapped_account *stack_table_edit_mapped(struct stack_table *stacks, uint32_t index)
{
	struct stack_extra *extra = stack_table_edit_extra(stacks, index);
	if (!extra->mapped) {
		extra->mapped = g_new0(struct mapped_account, 1);
		stacks->allowance->used_bytes += sizeof(*extra->mapped);
	}
	return extra->mapped;
}

struct touch_account *stack_table_edit_touched(struct stack_table *stacks, uint32_t index)
{
	struct stack_extra *extra = stack_table_edit_extra(stacks, index);
	if (!extra->touched) {
		extra->touched = g_new0(struct touch_account, 1);
		stacks->allowance->used_bytes += sizeof(struct touch_account);
	}
	return extra->touched;
}

void stack_table_forget_left(struct stack_table *stacks)
{
	for (struct extra_entry *slot = NULL; (slot = table_next(&stacks->extras, slot));) {
		stack_table_touch(stacks, slot->key);
		slot->extra = (struct stack_extra){ .touched = slot->extra.touched,
						    .mapped = slot->extra.mapped };
		if (slot->extra.touched)
			slot->extra.touched->left_bytes = 0;
	}
}

static void move_extra(struct stack_table *stacks, uint32_t from, uint32_t to)
{
	struct extra_entry *slot = table_find(&stacks->extras, from);
	struct extra_entry moved = *slot;
	table_remove(&stacks->extras, slot);

	struct stack_extra *extra = stack_table_edit_extra(stacks, to);
	live_count_add(&extra->left, &moved.extra.left);
	range_count_add(&extra->left_mapped, moved.extra.left_mapped);
	if (moved.extra.mapped)
		mapped_account_add(stack_table_edit_mapped(stacks, to), moved.extra.mapped);
	free_mapped(stacks, moved.extra.mapped);
	if (moved.extra.touched)
		touch_account_add(stack_table_edit_touched(stacks, to), moved.extra.touched);
	free_touched(stacks, moved.extra.touched);
}

static void forward(struct stack_table *stacks, uint32_t from, uint32_t to)
{
	struct stack_entry *source = stack_table_touch(stacks, from);
	struct stack_entry *target = stack_table_touch(stacks, to);

	account_add(&target->account, &source->account, stacks->peak_number);
	target->doubted |= source->doubted;
	if (source->has_extra)
		move_extra(stacks, from, to);
	source->has_extra = false;
	source->state = STACK_FORWARDING;
	source->next = to;
	recycle_if_idle(stacks, from);
}

/* The entry for these frames, which `provisional` (or NO_STACK_ENTRY) becomes or forwards to. */
static uint32_t entry_for_frames(struct stack_table *stacks, const struct stack_event *stack,
				 uint32_t provisional)
{
	uint32_t node = frame_tree_add(&stacks->tree, stack);
	enum stack_end end = node == NO_NODE ? STACK_BROKEN : stack->end;
	bool added;
	struct index_entry *slot =
		table_insert(&stacks->by_frames, (uint64_t)node << 32 | end, &added);

	stacks->allowance->used_bytes += added ? REPORTING_BYTES : 0;
	if (added)
		slot->index = provisional == NO_STACK_ENTRY ? add_entry(stacks) : provisional;
	else if (provisional != NO_STACK_ENTRY)
		forward(stacks, provisional, slot->index);

	struct stack_entry *entry = stack_table_touch(stacks, slot->index);
	entry->state = STACK_NAMED;
	entry->node = node;
	entry->end = end;
	entry->in_allocator |= stack->in_allocator;
	return slot->index;
}

static uint64_t pending_key(uint32_t pid, uint64_t id)
{
	return id ^ table_hash(pid);
}

uint32_t stack_table_find(struct stack_table *stacks, const struct stack_ids *ids,
			  const struct stack_use *use)
{
	uint32_t named = stack_ids_find(ids, use->id);
	if (named != NO_STACK_ENTRY)
		return named;

	uint64_t key = pending_key(use->pid, use->id);
	if (allowance_is_spent(stacks->allowance) && !table_find(&stacks->pending, key))
		return NO_STACK_ENTRY;

	bool added;
	struct pending_id *pending = table_insert(&stacks->pending, key, &added);
	if (added) {
		*pending =
			(struct pending_id){ key, use->address, use->time_ns, add_entry(stacks) };
		stacks->allowance->used_bytes += REPORTING_BYTES;
	}
	return pending->stack;
}

static bool is_recent(void *slot, void *context)
{
	const struct stack_ids *ids = context;
	return ids->generation - ((struct named_id *)slot)->generation <= GENERATIONS_KEPT;
}

static void remember(struct stack_ids *ids, const struct stack_event *stack, uint32_t entry)
{
	bool added;
	struct named_id *named = table_insert(&ids->named, stack->id, &added);
	named->stack = entry;
	named->generation = added ? stack->generation : MAX(named->generation, stack->generation);
	ids->generation = MAX(ids->generation, stack->generation);

	if (ids->cursor.done && ids->generation - ids->pruned_generation > GENERATIONS_KEPT) {
		ids->pruned_generation = ids->generation;
		ids->cursor = (struct table_cursor){ 0 };
	}
	if (!ids->cursor.done)
		table_walk(&ids->named, &ids->cursor, is_recent, ids);
}

bool stack_table_name(struct stack_table *stacks, struct stack_ids *ids, uint32_t pid,
		      const struct stack_event *stack, struct forwarding *forwarding)
{
	bool one_off = stack->id & STACK_ID_ONE_OFF;
	struct pending_id waiting = { .stack = NO_STACK_ENTRY };
	struct pending_id *pending = table_find(&stacks->pending, pending_key(pid, stack->id));

	forwarding->from = NO_STACK_ENTRY;
	if (pending) {
		/* Blocks that were taken get their stack, whatever the allowance. */
		waiting = *pending;
		table_remove(&stacks->pending, pending);
		stacks->allowance->used_bytes -= REPORTING_BYTES;
	} else if (one_off) {
		return true;
	} else if (allowance_is_spent(stacks->allowance)) {
		return stack_ids_find(ids, stack->id) != NO_STACK_ENTRY;
	}

	uint32_t entry = entry_for_frames(stacks, stack, waiting.stack);
	if (!one_off)
		remember(ids, stack, entry);
	if (entry != waiting.stack)
		*forwarding = (struct forwarding){ waiting.stack, entry, waiting.first_address };
	return true;
}

struct expiry {
	struct stack_table *stacks;
	uint64_t now_ns;
};

static bool is_still_awaited(void *slot, void *context)
{
	const struct pending_id *pending = slot;
	const struct expiry *expiry = context;

	if (time_between(pending->first_ns, expiry->now_ns) < PENDING_PATIENCE_NS)
		return true;
	entry_for_frames(expiry->stacks, &(struct stack_event){ 0 }, pending->stack);
	expiry->stacks->allowance->used_bytes -= REPORTING_BYTES;
	return false;
}

void stack_table_expire(struct stack_table *stacks, uint64_t now_ns)
{
	if (stacks->pending.count > PENDING_KEPT)
		table_walk(&stacks->pending, &stacks->pending_cursor, is_still_awaited,
			   &(struct expiry){ stacks, now_ns });
}
