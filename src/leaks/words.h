/* leaks/words.h: picks out of a buffer the words that may point to a block. */
#pragma once
#include "leaks/block_index.h"

/* Runtimes keep tags in the bits above. */
#define ADDRESS_MASK ((1ULL << 48) - 1)
#define WORDS_ROOM 128

struct words {
	const uint8_t *buffer; /* 16 more bytes can be read past its end */
	size_t size_bytes;     /* a multiple of 64 */
	size_t searched_bytes;

	size_t count;
	uint32_t offsets[WORDS_ROOM]; /* rising */
	uint64_t pointers[WORDS_ROOM];
};

/* Replaces the words found with the next few that lie within the index's range. An aligned word
 * may have a tag, and any other may not. False if there are none left. */
bool words_next(struct words *words, const struct block_index *index);

/* The block that a word which is not aligned points to, or NO_BLOCK. */
uint32_t words_find_unaligned(struct block_index *index, uint64_t pointer);
