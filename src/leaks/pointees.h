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
	uint8_t *empty_arrays;	   /* a bit for each block, to g_free; or NULL */
};

/* `new T[0]` allocates only the count of its elements, and points past it: perhaps at the next
 * block. This finds the blocks that may be such a count, through the view's buffer. */
void pointees_find_empty_arrays(struct pointee_rules *rules, struct memory_view *memory);

/* `pointer` has no tag, and `next` is its block_table_from. Gives edges, and returns how many. */
unsigned pointees_of(const struct pointee_rules *rules, uint64_t pointer, uint32_t next,
		     enum word_form form, uint32_t edges[MOST_POINTEES]);

/* Whether pointees_of would give only a strong edge to `next`, as it mostly does. */
static inline bool pointee_is_plain(const struct pointee_rules *rules, uint64_t word, uint32_t next)
{
	return next < rules->blocks->count && block_address(&rules->blocks->blocks[next]) == word &&
	       !(rules->empty_arrays && next &&
		 rules->empty_arrays[(next - 1) / 8] >> (next - 1) % 8 & 1);
}
