/* leaks/block_index.h: from any address to the block that holds it, in constant time. */
#pragma once
#include "leaks/graph.h"

#define BLOCK_MARGIN_BYTES 8

/* Blocks that lie close together, cut into slices with about one block each. */
struct cluster {
	uint64_t start; /* these two come first, as in a struct span */
	uint64_t end;
	unsigned shift;
	uint32_t *first; /* for each slice and one more, the first block that ends past its start */
};

struct block_index {
	const struct listed_block *blocks;
	GArray *clusters;
	const struct cluster *recent;
	uint64_t start; /* of all blocks and their margins */
	uint64_t span;
};

/* A block of no bytes has an address all the same. */
static inline uint64_t block_end(const struct listed_block *block)
{
	return block->address + MAX((uint64_t)block->size_bytes, 1);
}

void blocks_sort(struct block_list *list); /* by address */

/* The blocks are sorted, and do not overlap. */
void block_index_init(struct block_index *index, const struct block_list *list);
void block_index_clear(struct block_index *index);

uint32_t block_index_find(struct block_index *index, uint64_t address); /* or NO_BLOCK */

/* For an address in no block: the one that ends there, or else starts within the margin. */
uint32_t block_index_find_beside(struct block_index *index, uint64_t address);

/* For addresses that are about to be looked up, so that their cache misses overlap. */
void block_index_prefetch(struct block_index *index, const uint64_t *addresses, size_t count);
