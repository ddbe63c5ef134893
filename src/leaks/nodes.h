/* leaks/nodes.h: the blocks of a scan for leaks: those that are tracked, joined to those that a
 * walk of the stopped process's heap finds. The others pass pointers on, but are in no stack's
 * figures.
 */
#pragma once
#include "heap/block_table.h"
#include "leaks/footprint.h"
#include "memory/memory_view.h"
#include "profile/block_list.h"

struct nodes {
	/* The caller fills these in. */
	struct block_list *list;
	const struct footprint *footprint; /* NULL unless every block is listed */
	bool glibc;			   /* is the allocator in use */
	bool jemalloc;			   /* likewise */
	bool never_frees;		   /* the allocator has no such function */
	const GArray *threads;		   /* struct held_thread, or NULL; only for the join */

	/* As in struct scan. */
	struct block_table *blocks;
	GArray *areas;
	GArray *unread;

	uint32_t *listed; /* for each block, its index in the list; or NO_BLOCK */
	GArray *disputed; /* uint32_t: tracked blocks that the walk called free, or cut up */
	bool is_walked;	  /* the walk found every tracked block, so it tells what is free */

	struct block_table own_blocks;
};

/* Sorts the list, and moves to its `left_out` the blocks that cannot be. Comes first. */
void nodes_begin(struct nodes *nodes, const struct memory_view *memory);

/* Walks the heap. If the nodes would take more than `max_bytes`, or unless `wants_untracked`, only
 * tracked blocks are nodes, and the other live ones count as roots. */
void nodes_walk(struct nodes *nodes, struct memory_view *memory, uint64_t max_bytes,
		bool wants_untracked);

/* The same from a walk that has been made; its table is indexed. `blocks` is then that very table
 * if it has every tracked block. One that a thread is still allocating may be no node. If the two
 * disagree on another, nothing of the walk is used. */
void nodes_join(struct nodes *nodes, struct block_table *walked, const GArray *areas,
		const GArray *unread);

/* After nodes_join. If the only tracked blocks that `walked` lacks lie in `unread`, it gains them
 * and becomes `blocks`. Returns whether `blocks` is `walked`. */
bool nodes_complete_walk(struct nodes *nodes, struct block_table *walked, const GArray *unread);

uint64_t nodes_bytes(const struct nodes *nodes); /* with all that a scan needs for each */
void nodes_clear(struct nodes *nodes);		 /* but not what the caller filled in */

/* NULL if the block is not tracked, or `nodes` is NULL. */
static inline const struct listed_block *nodes_tracked(const struct nodes *nodes, uint32_t block)
{
	return nodes && nodes->listed[block] != NO_BLOCK
		       ? &nodes->list->blocks[nodes->listed[block]]
		       : NULL;
}

/* A block of no bytes has an address all the same. */
static inline struct span listed_span(const struct listed_block *block)
{
	return (struct span){ block->address,
			      block->address + MAX((uint64_t)block->size_bytes, 1) };
}
