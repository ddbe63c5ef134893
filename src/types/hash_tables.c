#include "types/hash_tables.h"

/* The first node's bucket points into the owner, which a copy of the owner's words cannot match.
 * An empty table has only its buckets of zeros to show. */
static bool are_buckets_of(struct container_search *search, struct span rest,
			   const struct owner *owner)
{
	uint64_t words[BLOCKS_AT_ONCE];
	bool is_empty = owner->words[HASH_COUNT] == 0;

	for (size_t count; (count = read_array_part(search, &rest, words));) {
		for (size_t i = 0; i < count; i++) {
			if (is_empty ? words[i] != 0 : words[i] == owner->address + 8 * HASH_FIRST)
				return !is_empty;
		}
	}
	double room = (double)owner->words[HASH_BUCKET_COUNT] * hash_max_load(owner->words);
	return is_empty && owner->is_sure && rest.start == rest.end &&
	       ABS((double)owner->words[HASH_NEXT_RESIZE] - room) <= 1;
}

static void type_nodes_in_buckets(struct container_search *search, struct span rest, uint32_t model)
{
	struct refinement *refinement = &search->refinement;
	uint64_t words[BLOCKS_AT_ONCE];

	for (size_t count; (count = read_array_part(search, &rest, words));) {
		size_t filled = 0;
		for (size_t i = 0; i < count; i++) {
			words[filled] = words[i];
			filled += words[i] != 0;
		}
		uint32_t nodes[BLOCKS_AT_ONCE];
		blocks_starting_at(refinement->table, words, filled, nodes);
		for (size_t i = 0; i < filled; i++) {
			uint32_t node = nodes[i];
			if (node != NO_BLOCK && model == NO_BLOCK)
				model = node;
			if (node != NO_BLOCK && are_alike_in_size(refinement, node, model))
				set_block_type(refinement, node, search->hash_node);
		}
	}
}

void hash_table_propose(struct container_search *search, const struct owner *owner)
{
	struct refinement *refinement = &search->refinement;
	const uint64_t *words = owner->words;
	uint32_t block = block_starting_at(refinement->table, words[HASH_BUCKETS]);
	struct span buckets = { words[HASH_BUCKETS],
				words[HASH_BUCKETS] + 8 * words[HASH_BUCKET_COUNT] };

	if (block == NO_BLOCK || type_of_block(refinement, block)->is_linked ||
	    !size_suits(size_of_block(refinement, block), buckets.end - buckets.start) ||
	    !are_buckets_of(search, buckets, owner))
		return;
	set_block_type(refinement, block, search->buckets);
	add_owner(search, owner->address, block);
	if (!words[HASH_COUNT])
		return;

	/* In a running process, the first node may be newer than the table of blocks. */
	uint32_t first = block_starting_at(refinement->table, words[HASH_FIRST]);
	if (first != NO_BLOCK) {
		set_block_type(refinement, first, search->hash_node);
		add_owner(search, owner->address + 8 * HASH_FIRST, first);
	}
	type_nodes_in_buckets(search, buckets, first);
	search->has_hash_nodes = true;
}

static bool has_next(const struct block_note *note)
{
	return (note->kind == NOTE_ONE_LINK || note->kind == NOTE_TWO_LINKS) &&
	       note->next != NO_BLOCK;
}

/* Follows many buckets a step at a time, so that their cache misses overlap. */
static void follow_buckets(struct container_search *search, uint32_t *nodes, size_t count)
{
	struct heap_block *blocks = search->refinement.table->blocks;

	while (count) {
		for (size_t i = 0; i < count; i++) {
			__builtin_prefetch(&blocks[search->notes[nodes[i]].next]);
			__builtin_prefetch(&search->notes[search->notes[nodes[i]].next]);
		}
		size_t left = 0;
		for (size_t i = 0; i < count; i++) {
			uint32_t next = search->notes[nodes[i]].next;
			if (blocks[next].type == search->hash_node ||
			    !are_alike_in_size(&search->refinement, next, nodes[i]))
				continue;
			blocks[next].type = search->hash_node;
			nodes[left] = next;
			left += has_next(&search->notes[next]);
		}
		count = left;
	}
}

void hash_table_type_nodes(struct container_search *search)
{
	const struct block_table *table = search->refinement.table;
	uint32_t nodes[BLOCKS_AT_ONCE];
	size_t count = 0;

	for (uint32_t i = 0; i < table->count; i++) {
		nodes[count] = i;
		count += (table->blocks[i].type == search->hash_node) & has_next(&search->notes[i]);
		if (count == BLOCKS_AT_ONCE || i + 1 == table->count) {
			follow_buckets(search, nodes, count);
			count = 0;
		}
	}
}
