/* leaks/words.h: picks out of a buffer the words that may point to a block. */
#pragma once
#include "heap/block_table.h"

/* Runtimes keep tags in the bits above. */
#define ADDRESS_MASK ((1ULL << 48) - 1)
/* Only the heap of a program that is linked at a fixed address lies below this. */
#define HIGH_ADDRESS (1ULL << 40)
#define BLOCK_MARGIN_BYTES 16 /* no pointer further from a block is to it */
#define ZONE_BITS 32
#define WORDS_ROOM BLOCKS_AT_ONCE

struct word_filter {
	uint64_t lowest;
	uint64_t range;
	bool has_block[(ADDRESS_MASK >> ZONE_BITS) + 1]; /* text is often within the range */
	bool takes_unaligned;
};

/* Release it with g_free. The table is indexed. */
struct word_filter *word_filter_new(const struct block_table *blocks, bool takes_unaligned);

struct words {
	const uint8_t *buffer; /* 16 more bytes can be read past its end */
	size_t size_bytes;     /* a multiple of 64 */
	size_t searched_bytes;

	size_t count;
	uint32_t offsets[WORDS_ROOM];  /* rising */
	uint64_t pointers[WORDS_ROOM]; /* less their tags */
};

/* Replaces the words found with the next few that pass the filter. An aligned word may have a tag,
 * and any other may not. False if there are none left. */
bool words_next(struct words *words, const struct word_filter *filter);
