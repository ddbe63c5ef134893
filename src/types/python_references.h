/* types/python_references.h: which words of an object, or of a part, are references that it owns.
 * The collector's links and those of weak references are none. */
#pragma once
#include "types/python_heap.h"

/* A receiver embeds one. The words last only for the call. Those that are not sure lie in room
 * that is not in use, and so are likely stale. */
struct reference_sink {
	void (*words)(struct reference_sink *sink, const uint64_t *words, size_t count,
		      bool are_sure);
};

/* For a block that has a role. It is quickest in rising order. Returns whether the block is an
 * object on one of the collector's lists. An object that has gone loses its role. */
bool python_references_of(struct python_heap *heap, uint32_t block, struct reference_sink *sink);

/* Enough to tell an object from most that take its place. */
struct python_glimpse {
	const struct python_class *class; /* NULL if no object is there */
	uint64_t count;			  /* of its main part */
};

/* For an object that need not be in the table, as it is now. Both keep the view's buffer. */
struct python_glimpse python_glimpse_at(struct python_heap *heap, uint64_t address);
struct python_glimpse
python_references_at(struct python_heap *heap, uint64_t address,
		     struct reference_sink *sink); /* and those in its parts */
