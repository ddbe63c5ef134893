/* leaks/bookkeeping.h: what can be said of the memory just past a tracked block, also where the
 * allocator has no walker. A wrong guess can hide a leak. */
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
