/* types/list_nodes.h: the nodes of std::list. With the header in the owner they form a ring, and
 * only the header's count tells that from the rings of programs in C. */
#pragma once
#include "types/container_search.h"

enum {
	LIST_NEXT,
	LIST_PREVIOUS,
	LIST_COUNT,
	LIST_HEADER_WORDS
};

/* `next` is the block that starts where the first word points, or NO_BLOCK. */
void list_note_node(struct container_search *search, uint32_t block, const uint64_t *words,
		    uint32_t next);

/* Once all blocks have their notes. */
void list_type_nodes(struct container_search *search);
