/* walkers/slot_lists.h: which slots of an extent heap are free, by the lists that link them.
 *
 * A list is believed only if it is as long as the allocator says. A thread that is stopped in the
 * middle of a free may have linked a block whose first word still leads to live ones. */
#pragma once
#include "walkers/extents.h"

#define ANY_LENGTH UINT32_MAX

/* A list of free slots from any extents, which their own records count as used. */
struct cache_list {
	uint64_t head_address;
	uint64_t length_address; /* of 32 bits; or 0 if `length` has it */
	uint32_t length;
	uint64_t slot_bytes; /* or 0 for any */
	bool is_doubtful;    /* a stopped thread may be about to set its head */
};

/* These take a sorted table. */

void slot_lists_add_cache(struct extent_heap *heap, struct cache_list list);

/* False only if the extent holds no block, whether live or unread. */
bool slot_lists_may_hold_blocks(struct extent_heap *heap, const struct extent *extent);

/* Tells the sink of every area and piece. */
void slot_lists_report(struct extent_heap *heap, struct heap_sink *sink, uint32_t arena);
