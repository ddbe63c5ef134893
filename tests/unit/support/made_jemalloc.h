/* A small heap of jemalloc, laid out word by word. It has these extents, end to end:
 *
 * - a slab of 64-byte blocks, whose first 10 are handed out; a thread's cache has the last 2;
 * - a large block of 8 pages, with a page of padding;
 * - 4 dirty pages;
 * - a large block with the cache's stacks.
 */
#pragma once
#include "memory/memory_view.h"

#define MADE_JEMALLOC_HEAP 0x7f0040000000ULL
#define MADE_JEMALLOC_BASE 0x7f0000000000ULL
#define MADE_JEMALLOC_OFFSET 128 /* of the large block */
#define MADE_JEMALLOC_DECAY_MS 10000

/* Any of these may be combined. */
enum made_jemalloc_variant {
	MADE_JEMALLOC_5_2 = 1,
	MADE_JEMALLOC_QUANTUM_8 = 2,
	MADE_JEMALLOC_57_BITS = 4,
	MADE_JEMALLOC_64K_PAGES = 8,
	MADE_JEMALLOC_VARIANTS = 16,
};

enum made_jemalloc_extent {
	MADE_SLAB,
	MADE_LARGE,
	MADE_DIRTY,
	MADE_STACKS,
	MADE_EXTENTS
};

struct made_word {
	uint64_t address;
	uint64_t value;
};

struct made_jemalloc {
	unsigned variant;
	uint64_t page_bytes;
	struct span extents[MADE_EXTENTS];
	uint64_t records[MADE_EXTENTS];
	uint64_t first_slots[MADE_EXTENTS];
	uint64_t cache_arena; /* where the cache points to its arena */
	GArray *words;	      /* struct made_word; a later one overrules an earlier one */
};

struct made_jemalloc *made_jemalloc_new(unsigned variant);
void made_jemalloc_free(struct made_jemalloc *made);
DEFINE_AUTO(struct made_jemalloc, made_jemalloc_free)

void made_jemalloc_set(struct made_jemalloc *made, uint64_t address, uint64_t value);

/* Only the pages with a word that was set are resident. */
struct memory_view *made_jemalloc_view(const struct made_jemalloc *made);
