/* walkers/jemalloc/extent.h: the record of an extent, which is a run of pages with one use. */
#pragma once
#include <stddef.h>

#include "base/span.h"
#include "walkers/jemalloc/layout.h"

#define JEMALLOC_MOST_ARENAS 4096
#define JEMALLOC_MOST_RECORD_WORDS (8 + 128) /* with pages of 64 KiB */

enum jemalloc_extent_kind {
	EXTENT_UNREAD,
	EXTENT_SLAB,	   /* blocks of one small class */
	EXTENT_LARGE,	   /* one block */
	EXTENT_IN_TRANSIT, /* free, but a thread or a cache of extents has it */
	EXTENT_UNUSED,	   /* dirty, muzzy or retained */
};

struct jemalloc_extent {
	struct span span;
	const uint64_t *free_bits; /* a slab's: one for each block. It points into the record. */
	uint16_t block_offset;	   /* a large block starts at a random line of its first page */
	uint16_t arena;
	uint8_t size_class;
	uint8_t kind;
};

/* How much of a record jemalloc_extent_parse needs. */
size_t jemalloc_record_words(const struct jemalloc_layout *layout);

/* False if the record contradicts itself, as one may while a thread changes it. */
bool jemalloc_extent_parse(const struct jemalloc_layout *layout, const uint64_t *record,
			   struct jemalloc_extent *out);

/* Whether the extent shows that this jemalloc gives each large block a page of padding. */
bool jemalloc_extent_shows_padding(const struct jemalloc_layout *layout,
				   const struct jemalloc_extent *extent);

struct span jemalloc_large_block(const struct jemalloc_layout *layout,
				 const struct jemalloc_extent *extent, bool is_padded);
