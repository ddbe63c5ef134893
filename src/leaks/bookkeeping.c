#include "leaks/bookkeeping.h"

#include <sys/param.h>

#include "base/page.h"

/* A glibc chunk is two words of header, then the block. The header's first word doubles as the last
 * of the block before. */
#define CHUNK_HEADER_BYTES 16
#define CHUNK_FLAGS 7ULL
#define CHUNK_IS_MAPPED 2
#define CHUNK_MAX_SLACK 48
#define MOST_FASTBIN_BYTES 160
#define LINK_MASK_SHIFT                                                                            \
	12 /* from glibc 2.32, a link is XORed with its own address shifted by this */

#define MOST_RESERVE_BYTES (1 << 20)

/* For allocators with four size classes to each doubling. Some have more. */
static uint64_t class_bytes(uint64_t size)
{
	uint64_t step = size <= 8 ? 8 : MAX(16, (1ULL << g_bit_storage(size - 1)) / 8);
	return roundup(MAX(size, 1), step);
}

bool bookkeeping_may_adjoin(const struct listed_block *block, const struct nodes *nodes)
{
	uint64_t size = block->size_bytes;
	return !nodes->glibc && (size == class_bytes(size) || (!nodes->jemalloc && size % 16 == 0));
}

bool bookkeeping_is_in_slack(const struct memory_view *memory, const struct nodes *nodes,
			     const struct listed_block *block, uint64_t address)
{
	uint64_t size = block->size_bytes, offset = address - block->address;

	if (nodes->glibc && offset <= 2 * size + page_bytes()) {
		uint64_t header = memory_view_word(memory, block->address - 8);
		bool mapped = header & CHUNK_IS_MAPPED;
		uint64_t usable = (header & ~CHUNK_FLAGS) - (mapped ? CHUNK_HEADER_BYTES : 8);
		if (usable >= size && (mapped || usable - size <= CHUNK_MAX_SLACK))
			return offset < usable;
	}
	return offset < class_bytes(size);
}

/* Beside that pointer, the allocator keeps the end of the pages that it has in reserve. */
bool bookkeeping_is_frontier(const struct memory_view *memory, uint64_t source, uint64_t pointer,
			     const struct listed_block *block)
{
	uint64_t words[3];

	if (pointer != block->address + block->size_bytes || source % 8)
		return false;
	memory_view_words(memory, source - 8, words, G_N_ELEMENTS(words));
	for (size_t i = 0; i < G_N_ELEMENTS(words); i += 2) {
		if (words[i] % page_bytes() == 0 && words[i] - pointer <= MOST_RESERVE_BYTES)
			return true;
	}
	return false;
}

static uint32_t small_block_of(struct block_table *blocks, uint64_t chunk)
{
	uint32_t block = block_table_find(blocks, chunk + CHUNK_HEADER_BYTES);
	bool fits = block != NO_BLOCK &&
		    block_address(&blocks->blocks[block]) == chunk + CHUNK_HEADER_BYTES &&
		    block_bytes(&blocks->blocks[block]) <= MOST_FASTBIN_BYTES;
	return fits ? block : NO_BLOCK;
}

void bookkeeping_add_fastbins(const struct memory_view *memory, struct block_table *blocks,
			      GArray *words)
{
	g_autofree bool *is_seen = g_new0(bool, blocks->count + 1);

	for (guint i = 0, count = words->len; i < count; i++) {
		uint32_t block = small_block_of(blocks, g_array_index(words, uint64_t, i));
		while (block != NO_BLOCK && !is_seen[block]) {
			uint64_t address = block_address(&blocks->blocks[block]);
			uint64_t link = memory_view_word(memory, address);

			is_seen[block] = true;
			g_array_append_val(words, address);
			block = small_block_of(blocks, link ^ address >> LINK_MASK_SHIFT);
			block = block == NO_BLOCK ? small_block_of(blocks, link) : block;
		}
	}
}
