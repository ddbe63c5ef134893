/* walkers/jemalloc/radix_tree.h: the tree that leads from a page to the record of its extent.
 * It has each extent's first and last page, and all pages of a slab. Nothing else lists every
 * extent: an arena keeps its full slabs on no list. */
#pragma once
#include "walkers/jemalloc/layout.h"
#include "walkers/jemalloc/word_reader.h"

struct jemalloc_tree {
	struct jemalloc_layout layout;
	struct span root; /* in a module's zeroed variables */

	/* Only for radix_tree.c. */
	unsigned slot_bytes;
	GArray *leaves;
};

/* struct jemalloc_tree, one for each jemalloc. `pointers` gets a uint64_t for each global variable
 * outside the roots that points into one of the `bases`, in rising order. */
GArray *jemalloc_trees_find(const struct memory_view *memory, const GArray *bases,
			    GArray *pointers);

struct jemalloc_use {
	uint8_t size_class;
	bool is_slab;
};

/* Gives the tree's pages that have a record, in rising order and as they are now. */
struct jemalloc_slots {
	uint64_t page;
	uint64_t record;
	struct jemalloc_use use; /* sure only for the first page of an extent that has blocks */

	/* Only for radix_tree.c. */
	const struct jemalloc_tree *tree;
	struct span range;
	size_t leaf;
	struct word_reader words;
};

/* The range's bounds are multiples of the layout's page. */
void jemalloc_slots_start(struct jemalloc_slots *slots, const struct memory_view *memory,
			  const struct jemalloc_tree *tree, struct span range);
bool jemalloc_slots_next(struct jemalloc_slots *slots);
