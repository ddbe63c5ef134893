/* types/python_newer.h: follows the objects that a running process has made since its heap was
 * walked. They are in no table, but may be all that leads to blocks that are. */
#pragma once
#include "types/python_globals.h"

struct python_newer {
	struct python_heap *heap;
	GHashTable *named; /* globals, by the address of such an object; it is theirs alone */
	uint32_t spare_objects;
	bool has_lost_track; /* some block's holder may have been missed */
};

struct python_newer python_newer_begin(struct python_heap *heap,
				       const struct python_globals *globals);
void python_newer_end(struct python_newer *newer);

/* Whether a reference may be to such an object. `block` has that address, or is NO_BLOCK. */
bool python_newer_may_be(const struct python_heap *heap, uint64_t word, uint32_t block);

/* Appends the blocks that it leads to, as uint32_t, without passing through any. */
void python_newer_follow(struct python_newer *newer, uint64_t address, GArray *blocks);

/* Likewise to its `later_blocks`, for what the global names now. False if that went or changed
 * while it was read, in every try. */
bool python_newer_follow_global(struct python_newer *newer, struct python_global *global,
				unsigned tries);
