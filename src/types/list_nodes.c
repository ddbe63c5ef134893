#include "types/list_nodes.h"

#include "modules/loaded_files.h"

#define AHEAD 16
#define TAG_MASK ((1U << TAG_BITS) - 1)
#define LEAST_CHANGING_NODES 32

/* Blocks that each link to the next and back. */
struct node_chain {
	uint32_t first;
	uint32_t last;
	uint32_t length;
};

static void type_chain(struct container_search *search, uint64_t header, uint32_t first,
		       uint32_t length)
{
	add_owner(search, header, first);
	for (uint32_t block = first; length--; block = search->notes[block].next)
		set_block_type(&search->refinement, block, search->list_node);
}

void list_note_node(struct container_search *search, uint32_t block, const uint64_t *words,
		    uint32_t next)
{
	const struct refinement *refinement = &search->refinement;
	uint64_t self = start_of_block(refinement, block), header[LIST_HEADER_WORDS];

	search->notes[block] = (struct block_note){
		.next = next,
		.kind = NOTE_TWO_LINKS,
		.first_tag = address_tag(words[LIST_PREVIOUS]),
		.second_tag = words[LIST_COUNT] & TAG_MASK,
	};
	search->has_lists |= next != NO_BLOCK;
	if (next != NO_BLOCK || words[LIST_NEXT] != words[LIST_PREVIOUS])
		return;

	memory_view_words(refinement->memory, words[LIST_NEXT], header, LIST_HEADER_WORDS);
	if (header[LIST_NEXT] == self && header[LIST_PREVIOUS] == self && header[LIST_COUNT] == 1)
		type_chain(search, words[LIST_NEXT], block, 1);
}

static bool has_next(const struct block_note *note)
{
	return note->kind == NOTE_TWO_LINKS && note->next != NO_BLOCK;
}

/* False if no two blocks link to each other. */
static bool check_links(struct container_search *search)
{
	struct block_note *notes = search->notes;
	uint32_t count = search->refinement.table->count;
	bool found = false;

	for (uint32_t i = 0; i < count; i++) {
		if (i + AHEAD < count && has_next(&notes[i + AHEAD]))
			__builtin_prefetch(&notes[notes[i + AHEAD].next]);
		if (!has_next(&notes[i]) || notes[i].next == i)
			continue;

		struct block_note *next = &notes[notes[i].next];
		if (next->kind == NOTE_TWO_LINKS &&
		    next->first_tag == address_tag(start_of_block(&search->refinement, i))) {
			notes[i].is_sure = true;
			next->is_marked = true;
			found = true;
		}
	}
	return found;
}

static struct node_chain follow(struct block_note *notes, uint32_t first)
{
	struct node_chain chain = { first, first, 1 };

	notes[first].is_visited = true;
	for (; notes[chain.last].is_sure && !notes[notes[chain.last].next].is_visited;
	     chain.length++) {
		chain.last = notes[chain.last].next;
		notes[chain.last].is_visited = true;
	}
	return chain;
}

/* In a running process, a list may have changed at one end since its nodes were read. */
static bool is_near_count(const struct refinement *refinement, uint64_t count, uint64_t nodes)
{
	return !refinement->memory->is_still && nodes >= LEAST_CHANGING_NODES &&
	       count - (nodes - nodes / 2) <= nodes;
}

/* A node that is newer than the table of blocks is in none of these places. */
static bool may_hold_header(const struct refinement *refinement, uint64_t address)
{
	const struct map_entry *region = spans_find(refinement->memory->regions, address);
	uint32_t block = block_table_find(refinement->table, address);

	if (block != NO_BLOCK)
		return start_of_block(refinement, block) != address;
	return loaded_files_find(refinement->files, address) || (region && region->is_main_stack);
}

static bool is_header_of(const struct refinement *refinement, uint64_t address,
			 struct node_chain chain)
{
	uint64_t header[LIST_HEADER_WORDS];

	memory_view_words(refinement->memory, address, header, LIST_HEADER_WORDS);
	int ends = (header[LIST_NEXT] == start_of_block(refinement, chain.first)) +
		   (header[LIST_PREVIOUS] == start_of_block(refinement, chain.last));
	return (ends == 2 && header[LIST_COUNT] == chain.length) ||
	       (ends && is_near_count(refinement, header[LIST_COUNT], chain.length) &&
		may_hold_header(refinement, address));
}

static uint64_t word_of(const struct refinement *refinement, uint32_t block, size_t index)
{
	return memory_view_word(refinement->memory, start_of_block(refinement, block) + 8 * index);
}

static void judge_chain(struct container_search *search, struct node_chain chain)
{
	const struct refinement *refinement = &search->refinement;
	uint32_t second = search->notes[chain.first].next;
	uint64_t before = word_of(refinement, chain.first, LIST_PREVIOUS);

	if (is_header_of(refinement, before, chain)) {
		type_chain(search, before, chain.first, chain.length);
	} else if (!refinement->memory->is_still && chain.length > LEAST_CHANGING_NODES) {
		uint64_t after = word_of(refinement, chain.last, LIST_NEXT);
		if (is_header_of(refinement, after, chain))
			type_chain(search, after, chain.first, chain.length);
		else if (size_of_block(refinement, chain.first) !=
				 size_of_block(refinement, second) &&
			 is_near_count(refinement, word_of(refinement, chain.first, LIST_COUNT),
				       chain.length - 1))
			type_chain(search, start_of_block(refinement, chain.first), second,
				   chain.length - 1);
	}
}

/* The header begins a block. A node's value may equal the count too, but then its size is the same
 * as the next node's. */
static void judge_ring(struct container_search *search, struct node_chain ring)
{
	const struct refinement *refinement = &search->refinement;
	const struct block_note *notes = search->notes;
	uint32_t header = NO_BLOCK, count = ring.length - 1;

	for (uint32_t i = 0, block = ring.first; i < ring.length; i++, block = notes[block].next) {
		if (notes[block].second_tag == (count & TAG_MASK) &&
		    (header == NO_BLOCK || size_of_block(refinement, block) !=
						   size_of_block(refinement, notes[block].next)) &&
		    word_of(refinement, block, LIST_COUNT) == count)
			header = block;
	}
	if (header != NO_BLOCK)
		type_chain(search, start_of_block(refinement, header), notes[header].next, count);
}

void list_type_nodes(struct container_search *search)
{
	struct block_note *notes = search->notes;
	uint32_t count = search->refinement.table->count;

	if (!check_links(search))
		return;
	for (uint32_t i = 0; i < count; i++) {
		if (has_next(&notes[i]) && notes[i].is_sure && !notes[i].is_marked)
			judge_chain(search, follow(notes, i));
	}
	for (uint32_t i = 0; i < count; i++) {
		if (!has_next(&notes[i]) || !notes[i].is_sure || notes[i].is_visited)
			continue;
		struct node_chain ring = follow(notes, i);
		if (notes[ring.last].is_sure && notes[ring.last].next == i)
			judge_ring(search, ring);
	}
}
