/* heap/block_table.h: a heap's live blocks in address order, and from any address to its block. */
#pragma once
#include <glib.h>
#include <stdbool.h>

#include "base/span.h"

#define NO_BLOCK UINT32_MAX
#define MOST_BLOCKS (1U << 30)
#define BLOCKS_AT_ONCE 256
#define AT_BLOCK_START (1U << 31)

struct __attribute__((packed)) heap_block {
	uint64_t place; /* its 48 bits of address, above the high bits of its size */
	uint32_t low_size;
	uint16_t type; /* see types/typer.h */
};

static inline uint64_t block_address(const struct heap_block *block)
{
	return block->place >> 16;
}

static inline uint64_t block_bytes(const struct heap_block *block)
{
	return (block->place & UINT16_MAX) << 32 | block->low_size;
}

static inline struct span block_span(const struct heap_block *block)
{
	return (struct span){ block_address(block), block_address(block) + block_bytes(block) };
}

/* Blocks that lie close together, cut into slices with a few blocks each. */
struct block_cluster {
	uint64_t start; /* these two come first, as in a struct span */
	uint64_t end;
	unsigned shift;
	struct block_slice *slices; /* and one more */
};

/* Start with one of zeros. */
struct block_table {
	struct heap_block *blocks;
	uint32_t count;
	uint32_t room;

	/* The index. */
	struct span bounds; /* of all the blocks */
	GArray *clusters;
	const struct block_cluster *recent;
};

void block_table_grow(struct block_table *table);

/* There may be MOST_BLOCKS, and no two may overlap. */
static inline void block_table_add(struct block_table *table, struct span block, uint16_t type)
{
	uint64_t bytes = block.end - block.start;

	if (table->count == table->room)
		block_table_grow(table);
	table->blocks[table->count++] =
		(struct heap_block){ block.start << 16 | bytes >> 32, (uint32_t)bytes, type };
}

/* Sorts the blocks, quickly if they were added in a few rising series, and makes the index. */
void block_table_index(struct block_table *table);
void block_table_drop_index(struct block_table *table);
void block_table_clear(struct block_table *table);

uint32_t block_table_find(struct block_table *table, uint64_t address); /* or NO_BLOCK */

/* The first block that ends past the address, or the table's count. */
uint32_t block_table_from(struct block_table *table, uint64_t address);

/* The same for up to BLOCKS_AT_ONCE addresses. It is quicker, since their cache misses overlap. */
void block_table_from_each(struct block_table *table, const uint64_t *addresses, size_t count,
			   uint32_t *blocks);

/* Likewise, and adds AT_BLOCK_START where that is so. It seldom has to touch those blocks. */
void block_table_locate_each(struct block_table *table, const uint64_t *addresses, size_t count,
			     uint32_t *blocks);

/* The block that starts there, or NO_BLOCK. */
static inline uint32_t block_starting_at(struct block_table *table, uint64_t address)
{
	uint32_t block = block_table_find(table, address);
	return block != NO_BLOCK && block_address(&table->blocks[block]) == address ? block
										    : NO_BLOCK;
}
