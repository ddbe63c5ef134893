/* allocators/islands.h: padding that never runs, as room for jumps.
 * An island is the tail of a nop, or lies in a run of int3. No uprobe can be placed there. */
#pragma once
#include "allocators/redirect.h"

/* Finds islands that lead from a short jump, which ends at `from`, to one that holds a long jump.
 * Leaves alone what these struct redirect use. */
bool islands_find(const struct redirect_source *source, uint64_t from, const GArray *redirects,
		  struct redirect *out);

/* Whether a long jump at a `ret` would cover only padding that nothing leads to or uses. */
bool islands_follow_return(const struct redirect_source *source, uint64_t address,
			   const GArray *redirects);
