/* gate/relocate.h: copies of a function's first instructions, which run in the gate. */
#pragma once
#include "allocators/redirect.h"
#include "machine/emit.h"

/* Emits code that does what the steps do, from `first` to the site, and goes on in the function.
 * `file_address` is where the file's start would be. False if a step cannot be copied. */
bool relocate(struct emitter *out, const struct redirect *redirect, uint64_t file_address,
	      unsigned first);
