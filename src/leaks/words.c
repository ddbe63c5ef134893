#include "leaks/words.h"

#include "leaks/zero_bytes.h"

#define LINE_BYTES 64
#define ALIGNED_PLACES 0x0101010101010101ULL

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

struct word_filter *word_filter_new(const struct block_table *blocks, bool takes_unaligned)
{
	struct word_filter *filter = g_new0(struct word_filter, 1);

	filter->takes_unaligned = takes_unaligned;
	for (guint i = 0; i < blocks->clusters->len; i++) {
		const struct block_cluster *cluster =
			&g_array_index(blocks->clusters, struct block_cluster, i);
		uint64_t first = cluster->start - MIN(cluster->start, BLOCK_MARGIN_BYTES);
		uint64_t last = MIN(cluster->end, ADDRESS_MASK);

		filter->lowest = i ? filter->lowest : first;
		filter->range = last - filter->lowest + 1;
		for (uint64_t zone = first >> ZONE_BITS; zone <= last >> ZONE_BITS; zone++)
			filter->has_block[zone] = true;
	}
	return filter;
}

bool words_next(struct words *words, const struct word_filter *filter)
{
	const uint64_t lowest = filter->lowest, range = filter->range;
	const uint8_t *buffer = words->buffer;
	const size_t end = words->size_bytes;
	size_t at = words->searched_bytes, count = 0;

	for (; at < end && count <= WORDS_ROOM - LINE_BYTES; at += LINE_BYTES) {
		const uint8_t *line = buffer + at;
		uint64_t places =
			filter->takes_unaligned
				? address_places(line, lowest < HIGH_ADDRESS) & ~ALIGNED_PLACES
				: 0;

#pragma GCC unroll 8
		for (unsigned i = 0; i < LINE_BYTES; i += 8)
			places |= (uint64_t)filter
					  ->has_block[(load(line + i) & ADDRESS_MASK) >> ZONE_BITS]
				  << i;
		for (; places; places &= places - 1) {
			unsigned place = __builtin_ctzll(places);
			uint64_t pointer = load(line + place) & ADDRESS_MASK;
			words->offsets[count] = at + place;
			words->pointers[count] = pointer;
			count += (pointer - lowest < range) &
				 filter->has_block[pointer >> ZONE_BITS];
		}
	}
	words->searched_bytes = at;
	words->count = count;
	return count;
}
