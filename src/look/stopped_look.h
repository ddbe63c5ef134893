/* look/stopped_look.h: what a stop for leaks leaves for another thread to make a look of. */
#pragma once
#include "base/error.h"
#include "look/inspection.h"

struct stopped_look {
	struct memory_view *memory;
	struct inspection *inspection; /* walked, with a table */
	struct graph graph;	       /* of that table, with all its roots */
	struct block_list tracked;
	uint64_t held_ns;
	uint64_t bytes; /* what its blocks and pointers take until it is freed */
};

void stopped_look_free(struct stopped_look *stopped);
DEFINE_AUTO(struct stopped_look, stopped_look_free)

/* Frees `stopped`, and fails as inspection_conclude does. */
int stopped_look_finish(struct stopped_look *stopped, uint32_t pid, struct memory_meter *meter,
			struct look_kinds *kinds, struct error *err, struct look **out);
