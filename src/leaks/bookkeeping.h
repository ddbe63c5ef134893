/* leaks/bookkeeping.h: what a scan must know of allocators beyond what a walker tells it. A wrong
 * guess can hide a leak. */
#pragma once
#include "leaks/nodes.h"

/* Whether malloc_usable_size would let the program use an address that is past the block. */
bool bookkeeping_is_in_slack(const struct memory_view *memory, const struct nodes *nodes,
			     const struct listed_block *block, uint64_t address);

/* Whether the allocator may put another block right at this one's end. It has pointers to that
 * place while it is free, and so do programs that have freed it. */
bool bookkeeping_may_adjoin(const struct listed_block *block, const struct nodes *nodes);

/* Whether this pointer, outside any block, is where an allocator that never frees, as musl's in a
 * static program may, will put the next block. */
bool bookkeeping_is_frontier(const struct memory_view *memory, uint64_t source, uint64_t pointer,
			     const struct listed_block *block);

/* glibc takes a whole fastbin off its list to merge it, and with one thread it takes no lock. A
 * walk then sees the rest as live. Appends as uint64_t the blocks of any such chain that starts at
 * a word of `words`. */
void bookkeeping_add_fastbins(const struct memory_view *memory, struct block_table *blocks,
			      GArray *words);
