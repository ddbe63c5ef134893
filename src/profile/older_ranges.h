/* profile/older_ranges.h: the mappings that a process had at the attach, and their going. */
#pragma once
#include "profile/profile_state.h"

/* Leaves out what is tracked, since the attach and the reading of the maps are not one moment. */
void older_ranges_add(struct profile *profile, struct process_state *process,
		      struct mapped_range range);

/* Adds what `hole` covers of them to the profile's outflows. Returns the kind of that, or
 * MAPPING_KINDS if there was none. */
enum mapping_kind older_ranges_unmap(struct profile *profile, struct process_state *process,
				     const struct mapped_range *hole, uint64_t time_ns);
