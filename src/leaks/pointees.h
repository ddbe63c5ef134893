/* leaks/pointees.h: which blocks a word points to. docs/leaks.md has the rules. */
#pragma once
#include "leaks/graph.h"
#include "leaks/nodes.h"

#define MOST_POINTEES 3

enum word_form {
	WORD_ALIGNED,
	WORD_UNALIGNED,
	WORD_OF_THREAD, /* aligned, and perhaps a variable of the allocator's own code */
};

struct pointee_rules {
	struct block_table *blocks;
	const struct nodes *nodes; /* or NULL */
	const GArray *heap_areas;
	const GArray *regions;
	uint8_t *empty_arrays; /* a bit for each block, to g_free; or NULL */
};

/* `new T[0]` allocates only the count of its elements, and points past it: perhaps at the next
 * block. This finds the blocks that may be such a count, through the view's buffer. */
void pointees_find_empty_arrays(struct pointee_rules *rules, struct memory_view *memory);

/* `pointer` has no tag, and `next` is its block_table_from. Gives edges, and returns how many. */
unsigned pointees_of(const struct pointee_rules *rules, uint64_t pointer, uint32_t next,
		     enum word_form form, uint32_t edges[MOST_POINTEES]);

static inline bool pointee_may_be_empty_array(const struct pointee_rules *rules, uint32_t block)
{
	return rules->empty_arrays && block != NO_BLOCK &&
	       rules->empty_arrays[block / 8] >> block % 8 & 1;
}
