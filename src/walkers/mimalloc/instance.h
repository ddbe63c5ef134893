/* walkers/mimalloc/instance.h: one copy of mimalloc in a process, and what its versions share. */
#pragma once
#include "walkers/extents.h"

#define SLICE_BYTES (64ULL << 10)
/* No version has more of a heap before its queues of pages. */
#define HEAP_BYTES_BEFORE_QUEUES 1400

/* The main thread's heap, which is a variable with a first value. */
struct main_heap {
	struct span queues;
	struct span data; /* of its module */
};

struct mimalloc_heap {
	struct extent_heap base;
	const struct main_heap *main_heap;
	GHashTable *threads; /* the ids of those that own pages */
};

/* struct main_heap, for each copy of any version. */
GArray *mimalloc_find_main_heaps(struct memory_view *memory);

struct mimalloc_heap mimalloc_heap_new(struct memory_view *memory,
				       const struct main_heap *main_heap, slots_reader *read_slots);

/* Sorts and reports the extents, and releases the heap's parts. With no sink it only releases. */
void mimalloc_heap_finish(struct mimalloc_heap *heap, struct heap_sink *sink, uint32_t number);

static inline bool mimalloc_is_main_heap(const struct main_heap *main_heap, uint64_t address)
{
	return main_heap->queues.start - address <= HEAP_BYTES_BEFORE_QUEUES;
}

/* Whether the slots add up, and lie within the span. */
bool mimalloc_slots_fit(const struct slots *slots, struct span span);

/* Adds a page, which mimalloc_slots_fit has accepted. */
void mimalloc_add_page(struct mimalloc_heap *heap, struct extent page, const struct slots *slots);
