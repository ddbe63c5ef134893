/* profile/block_list.h: a copy of one process's live blocks, made in steps. It is of one moment
 * only if the process is stopped and all its events have been delivered. */
#pragma once
#include "base/table.h"
#include "profile/block.h"
#include "profile/profile.h"

struct listed_block {
	uint64_t address;
	uint64_t born_ns : 59;	   /* since the start of the run */
	uint64_t sample_shift : 5; /* as in its event */
	uint64_t size_bytes : 40;
	uint64_t stack : 24; /* index in the list's `stacks` */
};

struct listed_stack {
	uint32_t node;
	enum stack_end end;
};

struct block_list {
	/* Set these before the first step, for a process that is not stopped. */
	bool is_running;
	size_t most_blocks; /* any more are left out */

	struct listed_block *blocks; /* in no order */
	size_t count;
	GArray *stacks; /* struct listed_stack, each once */

	uint64_t sample_bytes; /* the coverage's */
	uint64_t now_ns;       /* since the start of the run */
	uint64_t left_out;     /* blocks that are uncertain, or too large or varied to list */
	bool lost_events;      /* there may be blocks, or frees, that it does not know of */
	bool lost_mappings;    /* or maps and unmaps */
	bool unknown_frees;    /* some block was freed that it never saw allocated */
	bool resize_is_open;   /* a block is being moved, so neither copy is listed */
	bool was_ever_blind;   /* frees may have been missed at some time */

	GArray *unnamed; /* the provisional entries that some of `stacks` stand for; or NULL */
	struct table_cursor cursor;
	uint32_t *stack_of_entry; /* 0 until it has one; stack 0 is for those with no name */
	uint32_t entry_count;
	size_t room;
};

/* Start with a list of zeros. True when there is no step left. */
bool block_list_step(struct block_list *list, struct profile *profile, uint32_t pid,
		     uint64_t now_ns);

/* Names the stacks that had no name yet when they were listed, and is due after every listing.
 * Some prove to be the same as others. Returns NULL, or a uint32_t for each stack: the one that
 * its blocks belong to. */
GArray *block_list_name(struct block_list *list, struct profile *profile);

/* How many blocks it stands for; 1 if every block is tracked. */
static inline double listed_block_weight(const struct block_list *list,
					 const struct listed_block *block)
{
	return 1 / chance_at_interval(hw_interval(list->sample_bytes, block->sample_shift),
				      block->size_bytes);
}

static inline uint64_t block_list_bytes(const struct block_list *list)
{
	return list->room * sizeof(*list->blocks);
}

void block_list_clear(struct block_list *list);
