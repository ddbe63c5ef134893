/* types/tree_nodes.h: the nodes of std::map, std::set and their multi- forms. */
#pragma once
#include "types/container_search.h"

/* A node begins with these. So does the header within the owner, whose parent is the root. */
enum {
	TREE_COLOUR,
	TREE_PARENT,
	TREE_LEFT,
	TREE_RIGHT,
	TREE_LINK_WORDS
};

static inline bool may_be_tree_node(const uint64_t *words, uint64_t size)
{
	return size > 8 * TREE_LINK_WORDS && (uint32_t)words[TREE_COLOUR] <= 1 &&
	       words[TREE_PARENT] &&
	       (words[TREE_PARENT] | words[TREE_LEFT] | words[TREE_RIGHT]) % 8 == 0 &&
	       (words[TREE_PARENT] | words[TREE_LEFT] | words[TREE_RIGHT]) >> 48 == 0;
}

/* `parent` is the block that starts where the node says that its parent is, or NO_BLOCK. */
void tree_note_node(struct container_search *search, uint32_t block, const uint64_t *words,
		    uint32_t parent);

/* Once all blocks have their notes, types those that lead to a root with a header. */
void tree_type_nodes(struct container_search *search);
