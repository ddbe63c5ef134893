/* leaks/bookkeeping.h: tells an allocator's own pointers from the program's.
 * Each kind of structure is known by its shape, so no symbols are needed. One that is not
 * recognised counts as the program's, which can hide a leak but not invent one. */
#pragma once
#include "leaks/nodes.h"

/* Whether malloc_usable_size would let the program use an address that is past the block. */
bool bookkeeping_is_in_slack(const struct memory_view *memory, const struct nodes *nodes,
			     const struct listed_block *block, uint64_t address);

/* Whether the allocator may put another block right at this one's end. It has pointers to that
 * place while it is free, and so do programs that have freed it. */
bool bookkeeping_may_adjoin(const struct listed_block *block, const struct nodes *nodes);

/* Whether this pointer, outside any block, is the allocator's to what follows the block. */
bool bookkeeping_is_allocators(const struct memory_view *memory, const struct nodes *nodes,
			       uint64_t source, uint64_t pointer, const struct listed_block *block);

/* Adds struct span: jemalloc's records of extents, and the caches of these struct held_thread. */
void bookkeeping_add_jemalloc(const struct memory_view *memory, const GArray *threads,
			      GArray *spans);
