/* profile/ranges.h: the anonymous mappings of a process, as ranges that do not overlap.
 * In a stack's `mapped` account, allocs less frees is the number of its ranges. */
#pragma once
#include "profile/profile_state.h"

void ranges_apply(struct profile *profile, struct process_state *process,
		  const struct event *event);
/* Takes them all away, at the process's end. */
void ranges_leave(struct profile *profile, struct process_state *process, uint64_t time_ns);
