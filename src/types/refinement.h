/* types/refinement.h: what the parts share that type blocks by the pointers to them. */
#pragma once
#include "heap/block_table.h"
#include "types/vtables.h"

/* The pointer by which a map, list or hash table holds its root, first node or buckets. */
struct container_owner {
	uint64_t address; /* of that word */
	uint32_t block;
};

struct refinement {
	struct memory_view *memory;
	GArray *files;
	struct block_table *table;
	struct type_registry *types;
	struct vtables *vtables;
	GArray *owners; /* struct container_owner */
};

/* block_starting_at for up to BLOCKS_AT_ONCE addresses. */
static inline void blocks_starting_at(struct block_table *table, const uint64_t *addresses,
				      size_t count, uint32_t *blocks)
{
	block_table_from_each(table, addresses, count, blocks);
	for (size_t i = 0; i < count; i++) {
		if (blocks[i] == table->count ||
		    block_address(&table->blocks[blocks[i]]) != addresses[i])
			blocks[i] = NO_BLOCK;
	}
}

static inline uint64_t start_of_block(const struct refinement *refinement, uint32_t block)
{
	return block_address(&refinement->table->blocks[block]);
}

static inline uint64_t size_of_block(const struct refinement *refinement, uint32_t block)
{
	return block_bytes(&refinement->table->blocks[block]);
}

static inline const struct block_type *type_of_block(const struct refinement *refinement,
						     uint32_t block)
{
	return &refinement->types->types[refinement->table->blocks[block].type];
}

/* Accepts UNTYPED, from a full registry, and then changes nothing. Nor is a Python object
 * renamed. */
static inline void set_block_type(struct refinement *refinement, uint32_t block, uint16_t type)
{
	if (type && type_of_block(refinement, block)->kind != TYPE_PYTHON)
		refinement->table->blocks[block].type = type;
}

/* Whether a request could have got a block of this size. glibc's sizes are odd multiples of 8, and
 * include any remainder that is too small for a chunk. The others have four or more classes to each
 * doubling. */
static inline bool size_suits(uint64_t size, uint64_t request)
{
	return request <= size && size - request < (size % 16 == 8 ? 32 : 16 + request / 4);
}
