/* types/container_search.h: the state of a search for libstdc++'s containers.
 *
 * To follow a pointer in the target costs a system call, as much as reading a hundred small blocks
 * in order. So one pass in address order leaves a note on each block, and links are then followed
 * among the notes. */
#pragma once
#include "types/refinement.h"

enum note_kind {
	NOTE_NONE,
	NOTE_POINTS_TO_OBJECT, /* its first word does */
	NOTE_STRING,	       /* these two wait until the block is read */
	NOTE_VECTOR,
	NOTE_ONE_LINK, /* from here on, it may be a node */
	NOTE_TWO_LINKS,
	NOTE_TREE_LINKS,
};

#define TAG_BITS 13

struct block_note {
	union {
		uint32_t next; /* these two are blocks, or NO_BLOCK */
		uint32_t parent;
		uint32_t used_bytes;
	};
	uint32_t kind : 3;
	uint32_t is_sure : 1;	/* a string's or vector's owner; a link, by the link back */
	uint32_t is_marked : 1; /* a string has an odd capacity; a list node has one before it; a
				 * tree node leads to a root */
	uint32_t is_visited : 1;
	uint32_t first_tag : TAG_BITS;	/* of the previous node, or of the left child */
	uint32_t second_tag : TAG_BITS; /* the low bits of a list's count; or of the right child */
};

/* A few bits that stand for an address. Only NULL has 0. */
static inline uint32_t address_tag(uint64_t address)
{
	return address ? (address * 0x9e3779b97f4a7c15 >> (64 - TAG_BITS)) ?: 1 : 0;
}

/* Words that may be a container's own. */
struct owner {
	uint64_t address;
	const uint64_t *words;
	bool is_sure; /* in a live block or a variable, and not where it may be left over */
};

struct container_search {
	struct refinement refinement;
	struct block_note *notes; /* one for each block */
	bool is_reading_blocks;	  /* so those below the view's buffer have their notes */
	int64_t spare_words;	  /* that may still be read out of order, from arrays */
	bool has_trees, has_lists, has_hash_nodes, has_waiting;

	uint16_t string, loose_string, vector, tree_node, list_node, hash_node, buckets, deque_map,
		deque_chunk;
};

/* Reads the next part of an array, and moves the start of `rest` past it. Returns how many words
 * it gave: 0 at the end, and once crafted owners have had too much read. */
static inline size_t read_array_part(struct container_search *search, struct span *rest,
				     uint64_t words[BLOCKS_AT_ONCE])
{
	size_t count = MIN((rest->end - rest->start) / 8, BLOCKS_AT_ONCE);

	search->spare_words -= (int64_t)count;
	if (search->spare_words < 0 || count == 0)
		return 0;
	memory_view_words(search->refinement.memory, rest->start, words, count);
	rest->start += 8 * count;
	return count;
}

static inline void add_owner(struct container_search *search, uint64_t address, uint32_t block)
{
	g_array_append_vals(search->refinement.owners, &(struct container_owner){ address, block },
			    1);
}

/* Nodes of one container are of one size, but glibc may add a remainder to any of them. */
static inline bool are_alike_in_size(const struct refinement *refinement, uint32_t a, uint32_t b)
{
	return size_of_block(refinement, a) - size_of_block(refinement, b) + 16 <= 32;
}
