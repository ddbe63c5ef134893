/* leaks/bookkeeping.h: tells an allocator's own pointers from the program's.
 * Each kind of structure is known by its shape, so no symbols are needed. One that is not
 * recognised counts as the program's, which can hide a leak but not invent one. */
#pragma once
#include "memory/memory_view.h"
#include "profile/block_list.h"

/* Where the memory ends that malloc_usable_size would let the program use. */
uint64_t bookkeeping_usable_end(const struct memory_view *memory, const struct listed_block *block,
				bool glibc);

/* Whether the allocator may put another block right at this one's end. It has pointers to that
 * place while it is free, and so do programs that have freed it. */
bool bookkeeping_may_adjoin(const struct listed_block *block, bool glibc, bool jemalloc);

/* Whether this pointer, outside any block, is glibc's to the chunk that follows the block. */
bool bookkeeping_is_chunk_link(const struct memory_view *memory, uint64_t source, uint64_t pointer,
			       const struct listed_block *block);

/* Whether it is where an allocator that never frees, as musl's in a static program may, will put
 * the next block. */
bool bookkeeping_is_frontier(const struct memory_view *memory, uint64_t source, uint64_t pointer,
			     const struct listed_block *block);

/* struct span, in address order: jemalloc's records of extents, and the caches of these
 * struct held_thread. */
GArray *bookkeeping_find_jemalloc(const struct memory_view *memory, const GArray *threads);
