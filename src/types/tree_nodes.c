#include "types/tree_nodes.h"

#define BLACK 1
#define MOST_DEPTH 64 /* twice the logarithm of the most blocks */
#define AHEAD 16
#define LOWEST_ADDRESS (64 << 10)

static bool is_root(const struct container_search *search, uint32_t block, const uint64_t *words)
{
	const struct refinement *refinement = &search->refinement;
	uint64_t header[TREE_LINK_WORDS + 1], self = start_of_block(refinement, block);

	if ((uint32_t)words[TREE_COLOUR] != BLACK || words[TREE_PARENT] < LOWEST_ADDRESS ||
	    memory_view_word(refinement->memory, words[TREE_PARENT] + 8 * TREE_PARENT) != self)
		return false;

	/* The header has the first and last nodes as its children, and then the count. */
	memory_view_words(refinement->memory, words[TREE_PARENT], header, G_N_ELEMENTS(header));
	return (uint32_t)header[TREE_COLOUR] == 0 &&
	       (header[TREE_LEFT] == self) == !words[TREE_LEFT] &&
	       (header[TREE_RIGHT] == self) == !words[TREE_RIGHT] &&
	       header[TREE_LINK_WORDS] - 1 < MOST_BLOCKS;
}

void tree_note_node(struct container_search *search, uint32_t block, const uint64_t *words,
		    uint32_t parent)
{
	/* A header follows the comparator, so it is never at the start of a block. */
	bool has_header = parent == NO_BLOCK && is_root(search, block, words);

	search->notes[block] = (struct block_note){
		.parent = parent,
		.kind = NOTE_TREE_LINKS,
		.is_marked = has_header,
		.is_visited = parent == NO_BLOCK,
		.first_tag = address_tag(words[TREE_LEFT]),
		.second_tag = address_tag(words[TREE_RIGHT]),
	};
	if (has_header) {
		search->has_trees = true;
		add_owner(search, words[TREE_PARENT] + 8 * TREE_PARENT, block);
	}
}

static bool is_open_node(const struct block_note *note)
{
	return note->kind == NOTE_TREE_LINKS && !note->is_visited;
}

static void check_parent(struct container_search *search, uint32_t block)
{
	const struct refinement *refinement = &search->refinement;
	struct block_note *note = &search->notes[block];
	const struct block_note *parent = &search->notes[note->parent];
	uint32_t tag = address_tag(start_of_block(refinement, block));

	/* A tree may turn between two reads, and that must not cut off all that is below. */
	bool is_child = parent->kind == NOTE_TREE_LINKS &&
			(parent->first_tag == tag || parent->second_tag == tag ||
			 (!refinement->memory->is_still && note->first_tag && note->second_tag &&
			  are_alike_in_size(refinement, block, note->parent)));
	note->is_visited = !is_child || parent->is_visited;
	note->is_marked = is_child && parent->is_marked;
}

static void climb(struct block_note *notes, uint32_t block)
{
	uint32_t path[MOST_DEPTH];
	size_t depth = 0;

	for (; depth < MOST_DEPTH && !notes[block].is_visited; block = notes[block].parent)
		path[depth++] = block;
	for (bool has_root = notes[block].is_marked; depth--;) {
		notes[path[depth]].is_visited = true;
		notes[path[depth]].is_marked = has_root;
	}
}

static void prefetch_parent(const struct block_note *notes, uint32_t block, uint32_t count)
{
	if (block < count && is_open_node(&notes[block]))
		__builtin_prefetch(&notes[notes[block].parent]);
}

void tree_type_nodes(struct container_search *search)
{
	struct block_note *notes = search->notes;
	uint32_t count = search->refinement.table->count;

	for (uint32_t i = 0; i < count; i++) {
		prefetch_parent(notes, i + AHEAD, count);
		if (is_open_node(&notes[i]))
			check_parent(search, i);
	}
	for (uint32_t i = 0; i < count; i++) {
		prefetch_parent(notes, i + 2 * AHEAD, count);
		if (i + AHEAD < count && is_open_node(&notes[i + AHEAD]))
			prefetch_parent(notes, notes[i + AHEAD].parent, count);
		if (is_open_node(&notes[i]))
			climb(notes, i);
		if (notes[i].kind == NOTE_TREE_LINKS && notes[i].is_marked)
			set_block_type(&search->refinement, i, search->tree_node);
	}
}
