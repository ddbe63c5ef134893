#include "types/deques.h"

static bool is_iterator(const struct memory_view *memory, const uint64_t *words,
			uint64_t chunk_bytes)
{
	return words[DEQUE_CHUNK_END] - words[DEQUE_CHUNK] == chunk_bytes &&
	       words[DEQUE_ELEMENT] - words[DEQUE_CHUNK] < chunk_bytes &&
	       words[DEQUE_SLOT] % 8 == 0 &&
	       memory_view_word(memory, words[DEQUE_SLOT]) == words[DEQUE_CHUNK];
}

void deque_propose(struct container_search *search, const struct owner *owner)
{
	struct refinement *refinement = &search->refinement;
	const uint64_t *begin = &owner->words[DEQUE_BEGIN], *end = &owner->words[DEQUE_END];
	uint64_t chunk_bytes = begin[DEQUE_CHUNK_END] - begin[DEQUE_CHUNK];
	uint32_t map = block_starting_at(refinement->table, owner->words[DEQUE_MAP]);

	if (map == NO_BLOCK ||
	    !size_suits(size_of_block(refinement, map), 8 * owner->words[DEQUE_MAP_SLOTS]) ||
	    !is_iterator(refinement->memory, begin, chunk_bytes) ||
	    !is_iterator(refinement->memory, end, chunk_bytes))
		return;
	set_block_type(refinement, map, search->deque_map);

	struct span rest = { begin[DEQUE_SLOT], end[DEQUE_SLOT] + 8 };
	uint64_t words[BLOCKS_AT_ONCE];
	for (size_t count; (count = read_array_part(search, &rest, words));) {
		for (size_t i = 0; i < count; i++) {
			uint32_t chunk = block_starting_at(refinement->table, words[i]);
			if (chunk != NO_BLOCK &&
			    size_suits(size_of_block(refinement, chunk), chunk_bytes))
				set_block_type(refinement, chunk, search->deque_chunk);
		}
	}
}
