#include "profile/stack_table.h"

#include "base/clock.h"

#define MAX_USERS 0xffffff
/* A stack's rows in snapshots and reports take more than its record, and are charged with it.
 * So are those of an id that is not named yet, or a burst of them would overshoot the allowance. */
#define REPORTING_BYTES 640
#define GENERATIONS_KEPT 8
#define PENDING_KEPT 1024
#define PENDING_PATIENCE_NS (60 * NS_PER_S)

struct __attribute__((packed, aligned(4))) frames_entry {
	uint64_t key;
	uint32_t record;
};

struct pending_id {
	uint64_t key;
	uint64_t first_address;
	uint64_t first_ns;
	uint32_t record;
};

struct annex_entry {
	uint64_t key;
	struct annex annex;
};

void stack_book_init(struct stack_book *book, struct allowance *allowance)
{
	*book = (struct stack_book){ .first_unused = NO_RECORD, .allowance = allowance };
	frame_tree_init(&book->tree, allowance);
	slab_init(&book->records, sizeof(struct record), allowance);
	table_init(&book->by_frames, sizeof(struct frames_entry), allowance);
	table_init(&book->pending, sizeof(struct pending_id), allowance);
	table_init(&book->annexes, sizeof(struct annex_entry), allowance);
}

static bool free_mapped(void *entry, void *context)
{
	struct account *mapped = ((struct annex_entry *)entry)->annex.mapped;
	struct stack_book *book = context;

	book->allowance->used_bytes -= mapped ? sizeof(*mapped) : 0;
	g_free(mapped);
	return true;
}

void stack_book_destroy(struct stack_book *book)
{
	for (struct table_cursor cursor = { 0 }; !cursor.done;)
		table_walk(&book->annexes, &cursor, free_mapped, book);
	table_clear(&book->annexes);
	book->allowance->used_bytes -=
		(book->pending.count + book->by_frames.count) * REPORTING_BYTES;
	table_clear(&book->pending);
	table_clear(&book->by_frames);
	slab_destroy(&book->records);
	frame_tree_destroy(&book->tree);
}

void stack_ids_init(struct stack_ids *ids, struct allowance *allowance)
{
	*ids = (struct stack_ids){ .sweep.done = true };
	table_init(&ids->named, sizeof(struct named_id), allowance);
}

void stack_ids_destroy(struct stack_ids *ids)
{
	table_clear(&ids->named);
}

static uint32_t add_record(struct stack_book *book)
{
	struct record fresh = { .state = RECORD_PROVISIONAL, .survey_parity = book->survey_parity };
	uint32_t index = book->first_unused;
	if (index == NO_RECORD)
		return slab_append(&book->records, &fresh);

	struct record *record = stack_book_touch(book, index);
	book->first_unused = record->next;
	*record = fresh;
	return index;
}

static void recycle_if_idle(struct stack_book *book, uint32_t index)
{
	struct record *record = stack_book_touch(book, index);
	if (record->state != RECORD_FORWARDING || record->users)
		return;
	record->state = RECORD_UNUSED;
	record->next = book->first_unused;
	book->first_unused = index;
}

void stack_book_retain(struct stack_book *book, uint32_t index)
{
	struct record *record = stack_book_at(book, index);
	if (record->state != RECORD_NAMED && record->users < MAX_USERS)
		record->users++;
}

void stack_book_release(struct stack_book *book, uint32_t index)
{
	struct record *record = stack_book_at(book, index);
	if (record->state != RECORD_NAMED && record->users < MAX_USERS) {
		record->users--;
		recycle_if_idle(book, index);
	}
}

const struct annex *stack_book_annex(const struct stack_book *book, uint32_t index)
{
	if (!stack_book_at(book, index)->has_annex)
		return NULL;
	return &((struct annex_entry *)table_find(&book->annexes, index))->annex;
}

struct annex *stack_book_edit_annex(struct stack_book *book, uint32_t index)
{
	if (stack_book_at(book, index)->state == RECORD_FORWARDING)
		index = stack_book_at(book, index)->next;
	stack_book_touch(book, index)->has_annex = true;

	bool added;
	struct annex_entry *entry = table_insert(&book->annexes, index, &added);
	if (added)
		entry->annex = (struct annex){ 0 };
	return &entry->annex;
}

struct account *stack_book_edit_mapped(struct stack_book *book, uint32_t index)
{
	struct annex *annex = stack_book_edit_annex(book, index);
	if (!annex->mapped) {
		annex->mapped = g_new0(struct account, 1);
		book->allowance->used_bytes += sizeof(struct account);
	}
	return annex->mapped;
}

static bool forget_left(void *data, void *book)
{
	struct annex_entry *entry = data;

	stack_book_touch(book, entry->key);
	entry->annex = (struct annex){ .mapped = entry->annex.mapped };
	return true;
}

void stack_book_forget_left(struct stack_book *book)
{
	for (struct table_cursor cursor = { 0 }; !cursor.done;)
		table_walk(&book->annexes, &cursor, forget_left, book);
}

static void move_annex(struct stack_book *book, uint32_t from, uint32_t to)
{
	struct annex_entry *entry = table_find(&book->annexes, from);
	struct annex_entry moved = *entry;
	table_remove(&book->annexes, entry);

	struct annex *annex = stack_book_edit_annex(book, to);
	live_count_add(&annex->left, &moved.annex.left);
	annex->left_mapped.count += moved.annex.left_mapped.count;
	annex->left_mapped.bytes += moved.annex.left_mapped.bytes;
	if (moved.annex.mapped)
		account_add(stack_book_edit_mapped(book, to), moved.annex.mapped, 0);
	free_mapped(&moved, book);
}

static void forward(struct stack_book *book, uint32_t from, uint32_t to)
{
	struct record *source = stack_book_touch(book, from);
	struct record *target = stack_book_touch(book, to);

	account_add(&target->account, &source->account, book->peak_number);
	target->doubted |= source->doubted;
	if (source->has_annex)
		move_annex(book, from, to);
	source->has_annex = false;
	source->state = RECORD_FORWARDING;
	source->next = to;
	recycle_if_idle(book, from);
}

/* The record for these frames, which `provisional` (or NO_RECORD) becomes or forwards to. */
static uint32_t settle(struct stack_book *book, const struct stack_event *stack,
		       uint32_t provisional)
{
	uint32_t node = frame_tree_add(&book->tree, stack);
	enum stack_end end = node == NO_NODE ? STACK_BROKEN : stack->end;
	bool added;
	struct frames_entry *entry =
		table_insert(&book->by_frames, (uint64_t)node << 32 | end, &added);

	book->allowance->used_bytes += added ? REPORTING_BYTES : 0;
	if (added)
		entry->record = provisional == NO_RECORD ? add_record(book) : provisional;
	else if (provisional != NO_RECORD)
		forward(book, provisional, entry->record);

	struct record *record = stack_book_touch(book, entry->record);
	record->state = RECORD_NAMED;
	record->node = node;
	record->end = end;
	record->in_allocator |= stack->in_allocator;
	return entry->record;
}

static uint64_t pending_key(uint32_t pid, uint64_t id)
{
	return id ^ table_hash(pid);
}

uint32_t stack_book_find(struct stack_book *book, const struct stack_ids *ids,
			 const struct stack_use *use)
{
	uint32_t named = stack_ids_find(ids, use->id);
	if (named != NO_RECORD)
		return named;

	uint64_t key = pending_key(use->pid, use->id);
	if (allowance_is_spent(book->allowance) && !table_find(&book->pending, key))
		return NO_RECORD;

	bool added;
	struct pending_id *pending = table_insert(&book->pending, key, &added);
	if (added) {
		*pending = (struct pending_id){ key, use->address, use->time_ns, add_record(book) };
		book->allowance->used_bytes += REPORTING_BYTES;
	}
	return pending->record;
}

static bool is_recent(void *entry, void *context)
{
	const struct stack_ids *ids = context;
	return ids->generation - ((struct named_id *)entry)->generation <= GENERATIONS_KEPT;
}

static void remember(struct stack_ids *ids, const struct stack_event *stack, uint32_t record)
{
	bool added;
	struct named_id *named = table_insert(&ids->named, stack->id, &added);
	named->record = record;
	named->generation = added ? stack->generation : MAX(named->generation, stack->generation);
	ids->generation = MAX(ids->generation, stack->generation);

	if (ids->sweep.done && ids->generation - ids->swept_generation > GENERATIONS_KEPT) {
		ids->swept_generation = ids->generation;
		ids->sweep = (struct table_cursor){ 0 };
	}
	if (!ids->sweep.done)
		table_walk(&ids->named, &ids->sweep, is_recent, ids);
}

bool stack_book_name(struct stack_book *book, struct stack_ids *ids, uint32_t pid,
		     const struct stack_event *stack, struct forwarding *forwarding)
{
	bool one_off = stack->id & STACK_ID_ONE_OFF;
	struct pending_id waiting = { .record = NO_RECORD };
	struct pending_id *pending = table_find(&book->pending, pending_key(pid, stack->id));

	forwarding->from = NO_RECORD;
	if (pending) {
		/* Blocks that were taken get their stack, whatever the allowance. */
		waiting = *pending;
		table_remove(&book->pending, pending);
		book->allowance->used_bytes -= REPORTING_BYTES;
	} else if (one_off) {
		return true;
	} else if (allowance_is_spent(book->allowance)) {
		return stack_ids_find(ids, stack->id) != NO_RECORD;
	}

	uint32_t record = settle(book, stack, waiting.record);
	if (!one_off)
		remember(ids, stack, record);
	if (record != waiting.record)
		*forwarding = (struct forwarding){ waiting.record, record, waiting.first_address };
	return true;
}

struct expiry {
	struct stack_book *book;
	uint64_t now_ns;
};

static bool is_still_awaited(void *entry, void *context)
{
	const struct pending_id *pending = entry;
	const struct expiry *expiry = context;

	if (time_between(pending->first_ns, expiry->now_ns) < PENDING_PATIENCE_NS)
		return true;
	settle(expiry->book, &(struct stack_event){ 0 }, pending->record);
	expiry->book->allowance->used_bytes -= REPORTING_BYTES;
	return false;
}

void stack_book_expire(struct stack_book *book, uint64_t now_ns)
{
	if (book->pending.count > PENDING_KEPT)
		table_walk(&book->pending, &book->pending_sweep, is_still_awaited,
			   &(struct expiry){ book, now_ns });
}
