/* profile/stack_table.h: one record for each distinct stack, and the ids that stand for them.
 *
 * An id that is not named yet gets a provisional record. When the name turns out to have a record
 * already, the figures move there, and the provisional one forwards to it for as long as a block
 * or a mapping refers to it. */
#pragma once
#include "profile/account.h"
#include "profile/census.h"
#include "profile/frame_tree.h"

#define NO_RECORD UINT32_MAX

enum record_state {
	RECORD_UNUSED,
	RECORD_PROVISIONAL,
	RECORD_NAMED,
	RECORD_FORWARDING,
};

struct record {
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
	uint32_t has_annex : 1;
	uint32_t survey_parity : 1;
};

struct range_count {
	int64_t count;
	int64_t bytes;
};

/* What few stacks need. */
struct annex {
	struct live_count left; /* the blocks that were live when their processes ended */
	struct account *mapped; /* or NULL; its blocks are ranges */
	struct range_count left_mapped;
};

struct named_id {
	uint64_t key;
	uint32_t record;
	uint32_t generation;
};

/* One process's ids. */
struct stack_ids {
	struct table named;
	uint32_t generation;
	uint32_t swept_generation;
	struct table_cursor sweep;
};

struct stack_book {
	struct frame_tree tree;
	struct slab records;
	struct table by_frames;
	struct table pending; /* of every process, since a name may come after the process's end */
	struct table_cursor pending_sweep;
	struct table annexes;
	uint32_t first_unused;
	uint32_t peak_number;
	struct allowance *allowance;

	/* A survey flips the parity, and is then shown each record before it first changes. */
	bool survey_parity;
	void (*before_change)(void *survey, uint32_t index);
	void *survey;
};

void stack_book_init(struct stack_book *book, struct allowance *allowance);
void stack_book_destroy(struct stack_book *book);
void stack_ids_init(struct stack_ids *ids, struct allowance *allowance);
void stack_ids_destroy(struct stack_ids *ids);

static inline uint32_t stack_ids_find(const struct stack_ids *ids, uint64_t id)
{
	const struct named_id *named = table_find(&ids->named, id);
	return named ? named->record : NO_RECORD;
}

/* A use of a stack id. */
struct stack_use {
	uint32_t pid;
	uint64_t id;
	uint64_t address; /* of the block */
	uint64_t time_ns;
};

/* The record for an id, or NO_RECORD if it would be a new one past the allowance. */
uint32_t stack_book_find(struct stack_book *book, const struct stack_ids *ids,
			 const struct stack_use *use);

/* A provisional record that now forwards, and the first block that used it. */
struct forwarding {
	uint32_t from; /* or NO_RECORD */
	uint32_t to;
	uint64_t address;
};

/* False if the allowance has no room for the stack. */
bool stack_book_name(struct stack_book *book, struct stack_ids *ids, uint32_t pid,
		     const struct stack_event *stack, struct forwarding *forwarding);

/* Gives up on some of the ids that have waited long for a name, if there are many. */
void stack_book_expire(struct stack_book *book, uint64_t now_ns);

static inline struct record *stack_book_at(const struct stack_book *book, uint32_t index)
{
	return slab_at(&book->records, index);
}

static inline struct record *stack_book_touch(struct stack_book *book, uint32_t index)
{
	struct record *record = stack_book_at(book, index);
	if (record->survey_parity != book->survey_parity)
		book->before_change(book->survey, index);
	return record;
}

/* The record that holds the figures for `index`, ready to be changed. */
static inline struct record *stack_book_edit(struct stack_book *book, uint32_t index)
{
	struct record *record = stack_book_touch(book, index);
	return record->state == RECORD_FORWARDING ? stack_book_touch(book, record->next) : record;
}

/* Whoever stores an index retains it. */
void stack_book_retain(struct stack_book *book, uint32_t index);
void stack_book_release(struct stack_book *book, uint32_t index);

/* NULL if the record has none. Good until another annex is made. */
const struct annex *stack_book_annex(const struct stack_book *book, uint32_t index);
/* Both follow a forwarding record, and make what is missing. */
struct annex *stack_book_edit_annex(struct stack_book *book, uint32_t index);
struct account *stack_book_edit_mapped(struct stack_book *book, uint32_t index);
/* Empties `left` and `left_mapped` in every annex. */
void stack_book_forget_left(struct stack_book *book);
