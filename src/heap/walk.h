/* heap/walk.h: every live block and free range of a process, from each allocator that it has. */
#pragma once
#include "walkers/walker.h"

/* A sink that is also told whose the areas are that follow. */
struct walk_sink {
	struct heap_sink sink;
	void (*allocator)(struct walk_sink *sink, const char *name);
};

/* The sink can rely on what walkers/walker.h promises: what breaks it is dropped on the way.
 * Returns the areas as struct span, in address order. */
GArray *heap_walk(struct memory_view *memory, struct walk_sink *sink);
