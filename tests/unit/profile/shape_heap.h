/* shape_heap.h: a simulated heap that sizes, places and touches blocks much as glibc does. */
#pragma once
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct shape_block {
	uint64_t address;
	uint64_t usable_bytes;
	uint64_t mapped_resident_bytes; /* if it has a mapping of its own */
	unsigned tracked_by;		/* a bit for each sampler */
	/* What the latest look found. */
	unsigned holder; /* 0 if nothing points to it */
	bool has_old_pointer;
	bool has_new_pointer;
};

struct shape_heap {
	GHashTable *blocks; /* struct shape_block, by address */
	uint64_t resident_bytes;

	GTree *holes;		  /* by size, then address */
	GHashTable *hole_at_edge; /* by start, and by end + 1 */
	GArray *page_is_resident;
	struct {
		uint64_t chunks[7];
		unsigned count;
	} recent[66]; /* small chunks by size, which are not joined */
	uint64_t top;
	uint64_t last_mapping;
};

void shape_heap_init(struct shape_heap *heap);
void shape_heap_clear(struct shape_heap *heap);

struct shape_block *shape_heap_find(const struct shape_heap *heap, uint64_t address); /* or NULL */
struct shape_block *shape_heap_allocate(struct shape_heap *heap, uint64_t size_bytes,
					bool is_written);
struct shape_block *shape_heap_resize(struct shape_heap *heap, struct shape_block *block,
				      uint64_t size_bytes); /* to a larger size */
void shape_heap_free(struct shape_heap *heap, struct shape_block *block);
