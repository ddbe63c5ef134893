/* walkers/slot_lists.h: which slots of an extent heap are free, by the lists that link them.
 *
 * A list is believed only if it is as long as the allocator says. A thread that is stopped in the
 * middle of a free may have linked a block whose first word still leads to live ones. */
#pragma once
#include "walkers/extents.h"

/* The length of a list that is not counted, and has at most one slot of any extent. */
#define ONE_FOR_EACH_EXTENT UINT32_MAX

/* A list of free slots from any extents, which their own records count as used. */
struct cache_list {
	uint64_t head_address;
	uint64_t length_address; /* of 32 bits; or 0 if `length` has it */
	uint32_t length;
	uint64_t slot_bytes; /* or 0 for any */
	bool is_doubtful;    /* a stopped thread may be about to set its head */
};

struct slot_map {
	struct slots slots;
	uint64_t free_count;
	uint64_t is_free[MOST_SLOTS / 64 + 1]; /* a bit for each slot */
	uint64_t is_doubtful[MOST_SLOTS / 64 + 1];
};

static inline bool slot_map_has(const uint64_t *bits, uint64_t index)
{
	return bits[index / 64] >> index % 64 & 1;
}

/* How much of each of its arrays is in use. */
static inline size_t slot_map_bytes(const struct slots *slots)
{
	return (slots->capacity + 63) / 64 * sizeof(uint64_t);
}

/* These take a sorted table. */

void slot_lists_add_cache(struct extent_heap *heap, struct cache_list list);

/* Starts a map from the extent's own lists. False if they make no sense. If `is_in_order`, it reads
 * through the view's buffer, where a sink will then find the blocks. */
bool slot_lists_map_own(struct extent_heap *heap, const struct extent *extent, bool is_in_order,
			struct slot_map *map);

/* Completes it. */
void slot_lists_map_cached(struct extent_heap *heap, const struct extent *extent,
			   struct slot_map *map);

/* Of an extent that is neither slots nor records. */
enum piece_kind slot_lists_kind_of(struct extent_heap *heap, const struct extent *extent);

/* False only if the extent holds no block, whether live or unread. */
bool slot_lists_may_hold_blocks(struct extent_heap *heap, const struct extent *extent);
