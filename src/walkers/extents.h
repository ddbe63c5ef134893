/* walkers/extents.h: a heap as a table of extents, some of them cut into slots of one size whose
 * free ones are linked through their first words. tcmalloc and mimalloc are both like that.
 *
 * A walker fills the table from its allocator's records alone, which is quick, so that a running
 * process changes little meanwhile. The slots themselves are read only as they are reported. */
#pragma once
#include "walkers/walker.h"

#define MOST_SLOTS UINT16_MAX

enum extent_kind {
	EXTENT_BLOCK = PIECE_BLOCK,
	EXTENT_FREE = PIECE_FREE,
	EXTENT_RETURNABLE = PIECE_RETURNABLE,
	EXTENT_UNREAD = PIECE_UNREAD,
	EXTENT_SLOTS,
	EXTENT_RECORDS, /* the allocator's own */
};

struct extent {
	struct span span;
	uint64_t record; /* the address of what describes it, or 0 */
	enum extent_kind kind;
	uint16_t used; /* of its slots, when the table was made */
	bool is_returnable_if_empty;
};

/* What a record says of its slots. They lie within the extent. */
struct slots {
	uint64_t start;
	uint64_t slot_bytes;
	uint64_t reserved; /* that there is room for, at most MOST_SLOTS */
	uint64_t capacity; /* the first so many of those: the rest were never handed out */
	uint64_t used;	   /* of those, the ones that are on neither list */
	uint64_t lists[2];
	uint64_t remote_list; /* freed by other threads, and still counted as used */
};

struct extent_heap;

/* False if the record no longer describes the extent. Unless `is_fresh`, it may answer from what it
 * has read before. It leaves the view's buffer alone. */
typedef bool slots_reader(struct extent_heap *heap, const struct extent *extent, bool is_fresh,
			  struct slots *out);

/* A walker embeds one. */
struct extent_heap {
	struct memory_view *memory;
	slots_reader *read_slots;
	GArray *extents; /* struct extent */

	/* Only for slot_lists.c. */
	GArray *cached; /* uint64_t: the slots in caches, each with SLOT_IS_DOUBTFUL or not */
	bool is_cached_sorted;
	uint64_t followed_links;
	int64_t spare_slots; /* that may still be mapped */
	GByteArray *copy;
};

struct extent_heap extent_heap_new(struct memory_view *memory, slots_reader *read_slots);
void extent_heap_clear(struct extent_heap *heap);

/* In any order. An empty one is left out. */
void extents_add(struct extent_heap *heap, struct extent extent);

static inline void extents_add_range(struct extent_heap *heap, enum extent_kind kind,
				     uint64_t start, uint64_t end)
{
	extents_add(heap, (struct extent){ { start, end }, .kind = kind });
}

/* Needed before the table is searched. Of two that overlap, the free one gives way. */
void extents_sort(struct extent_heap *heap);

/* The parts of the range that no extent has, as struct span in rising order. */
GArray *extents_gaps(const struct extent_heap *heap, struct span range);
