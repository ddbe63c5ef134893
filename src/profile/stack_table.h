/* profile/stack_table.h: one entry for each distinct stack, and the ids that stand for them.
 *
 * An id that is not named yet gets a provisional entry. When the name turns out to have an entry
 * already, the figures move there, and the provisional one forwards to it for as long as a block
 * or a mapping refers to it. */
#pragma once
#include "profile/account.h"
#include "profile/census.h"
#include "profile/frame_tree.h"
#include "profile/mapped_account.h"

#define NO_STACK_ENTRY UINT32_MAX

enum stack_state {
	STACK_UNUSED,
	STACK_PROVISIONAL,
	STACK_NAMED,
	STACK_FORWARDING,
};

struct stack_entry {
	struct account account;
	union {
		uint32_t node; /* when named */
		uint32_t next; /* where it forwards to, or the next unused one */
	};
	uint32_t users : 24; /* blocks and mappings, until it is named; sticks at its highest */
	uint32_t state : 2;
	uint32_t end : 2;
	uint32_t in_allocator : 1;
	uint32_t doubted : 1; /* some of its blocks became uncertain */
	uint32_t has_extra : 1;
	uint32_t survey_parity : 1;
};

/* The pages that a stack was the first to touch. */
struct touch_account {
	struct series resident;
	int64_t touched_bytes;
	int64_t left_bytes; /* resident when their processes ended */
};

static inline void touch_account_add(struct touch_account *sum, const struct touch_account *other)
{
	series_add(&sum->resident, &other->resident);
	sum->touched_bytes += other->touched_bytes;
	sum->left_bytes += other->left_bytes;
}

/* What few stacks need. */
struct stack_extra {
	struct live_count left;	       /* the blocks that were live when their processes ended */
	struct mapped_account *mapped; /* or NULL */
	struct touch_account *touched; /* likewise */
	struct range_count left_mapped;
};

struct named_id {
	uint64_t key;
	uint32_t stack;
	uint32_t generation;
};

/* One process's ids. */
struct stack_ids {
	struct table named; /* struct named_id */
	uint32_t generation;
	uint32_t pruned_generation;
	struct table_cursor cursor; /* of the walk that forgets old generations; starts as done */
};

struct stack_table {
	struct frame_tree tree;
	struct slab entries;
	struct table by_frames;
	struct table pending; /* of every process, since a name may come after the process's end */
	struct table_cursor pending_cursor;
	struct table extras;
	uint32_t first_unused;
	uint32_t peak_number;
	struct allowance *allowance;

	/* A survey flips the parity, and is then shown each entry before it first changes. */
	bool survey_parity;
	void (*before_change)(void *survey, uint32_t index);
	void *survey;
};

void stack_table_init(struct stack_table *stacks, struct allowance *allowance);
void stack_table_destroy(struct stack_table *stacks);

static inline uint32_t stack_ids_find(const struct stack_ids *ids, uint64_t id)
{
	const struct named_id *named = table_find(&ids->named, id);
	return named ? named->stack : NO_STACK_ENTRY;
}

/* A use of a stack id. */
struct stack_use {
	uint32_t pid;
	uint64_t id;
	uint64_t address; /* of the block */
	uint64_t time_ns;
};

/* The entry for an id, or NO_STACK_ENTRY if it would be a new one past the allowance. */
uint32_t stack_table_find(struct stack_table *stacks, const struct stack_ids *ids,
			  const struct stack_use *use);

/* A provisional entry that now forwards, and the first block that used it. */
struct forwarding {
	uint32_t from; /* or NO_STACK_ENTRY */
	uint32_t to;
	uint64_t address;
};

/* False if the allowance has no room for the stack. */
bool stack_table_name(struct stack_table *stacks, struct stack_ids *ids, uint32_t pid,
		      const struct stack_event *stack, struct forwarding *forwarding);

/* Gives up on some of the ids that have waited long for a name, if there are many. */
void stack_table_expire(struct stack_table *stacks, uint64_t now_ns);

static inline struct stack_entry *stack_table_at(const struct stack_table *stacks, uint32_t index)
{
	return slab_at(&stacks->entries, index);
}

/* The index of the entry that holds the figures for `index`. */
static inline uint32_t stack_table_follow(const struct stack_table *stacks, uint32_t index)
{
	const struct stack_entry *entry = stack_table_at(stacks, index);
	return entry->state == STACK_FORWARDING ? entry->next : index;
}

/* Call it before an entry changes. */
static inline struct stack_entry *stack_table_touch(struct stack_table *stacks, uint32_t index)
{
	struct stack_entry *entry = stack_table_at(stacks, index);
	if (entry->survey_parity != stacks->survey_parity)
		stacks->before_change(stacks->survey, index);
	return entry;
}

/* The entry that holds the figures for `index`, ready to be changed. */
static inline struct stack_entry *stack_table_edit(struct stack_table *stacks, uint32_t index)
{
	struct stack_entry *entry = stack_table_touch(stacks, index);
	return entry->state == STACK_FORWARDING ? stack_table_touch(stacks, entry->next) : entry;
}

/* Whoever stores an index retains it. */
void stack_table_retain(struct stack_table *stacks, uint32_t index);
void stack_table_release(struct stack_table *stacks, uint32_t index);

/* NULL if the entry has none. Good until another extra is made. */
const struct stack_extra *stack_table_extra(const struct stack_table *stacks, uint32_t index);
/* These follow a forwarding entry, and make what is missing. */
struct stack_extra *stack_table_edit_extra(struct stack_table *stacks, uint32_t index);
struct mapped_account *stack_table_edit_mapped(struct stack_table *stacks, uint32_t index);
struct touch_account *stack_table_edit_touched(struct stack_table *stacks, uint32_t index);
/* Empties `left` and `left_mapped` in every extra. */
void stack_table_forget_left(struct stack_table *stacks);
