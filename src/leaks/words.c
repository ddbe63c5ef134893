#include "leaks/words.h"

#include "leaks/zero_bytes.h"

#define LINE_BYTES 64
#define ALIGNED_PLACES 0x0101010101010101ULL

/* Only the heap of a program that is linked at a fixed address lies below this. */
#define HIGH_ADDRESS (1ULL << 40)

static uint64_t load(const uint8_t *at)
{
	uint64_t word;
	memcpy(&word, at, sizeof(word));
	return word;
}

/* A bit for each byte of the line that starts a word whose top two bytes are zero, and which is
 * large enough. Few do, so most of the seven words in eight that are unaligned are never loaded. */
static uint64_t address_places(const uint8_t *line, bool has_low_blocks)
{
	unsigned __int128 zeros = (unsigned __int128)zero_bytes(line + 64) << 64 |
				  zero_bytes(line + 48) << 48 | zero_bytes(line + 32) << 32 |
				  zero_bytes(line + 16) << 16 | zero_bytes(line);
	uint64_t too_small = zeros >> 5;

	if (has_low_blocks)
		too_small &= zeros >> 4 & zeros >> 3 & zeros >> 2;
	return zeros >> 6 & zeros >> 7 & ~too_small;
}

bool words_next(struct words *words, const struct block_index *index)
{
	const uint64_t lowest = index->start, range = index->span;
	size_t at = words->searched_bytes, count = 0;

	for (; at < words->size_bytes && count <= WORDS_ROOM - LINE_BYTES; at += LINE_BYTES) {
		const uint8_t *line = words->buffer + at;
		uint64_t places = address_places(line, lowest < HIGH_ADDRESS) & ~ALIGNED_PLACES;

#pragma GCC unroll 8
		for (unsigned i = 0; i < LINE_BYTES; i += 8)
			places |= (uint64_t)((load(line + i) & ADDRESS_MASK) - lowest < range) << i;
		for (; places; places &= places - 1) {
			unsigned place = __builtin_ctzll(places);
			words->offsets[count] = at + place;
			words->pointers[count] = load(line + place) & ADDRESS_MASK;
			count += words->pointers[count] - lowest < range;
		}
	}
	words->searched_bytes = at;
	words->count = count;
	return count;
}

/* Any small number looks like a low address, so there it has to be the block's very own. */
uint32_t words_find_unaligned(struct block_index *index, uint64_t pointer)
{
	uint32_t block = block_index_find(index, pointer);
	if (block == NO_BLOCK || pointer >= HIGH_ADDRESS)
		return block;
	return pointer == index->blocks[block].address ? block : NO_BLOCK;
}
