/* gate/relocate.h: moves the instructions that a jump will cover. */
#pragma once
#include "allocators/plan.h"
#include "gate/emit.h"

/* Emits code that does what the function at `address` did, by going on in it past the jump.
 * Appends a struct moved_instruction for each that starts inside the jump. False if one cannot be
 * moved. */
bool relocate(struct emitter *out, const struct redirect *redirect, uint64_t address,
	      GArray *moved);
