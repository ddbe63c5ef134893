/* profile/ranges.h: the mappings that a process has made itself, as ranges that do not overlap. */
#pragma once
#include "profile/profile_state.h"

/* For each kind of event that is about mappings. */
void ranges_apply(struct profile *profile, struct process_state *process,
		  const struct event *event);
/* Takes them all away, at the process's end. */
void ranges_leave(struct profile *profile, struct process_state *process, uint64_t time_ns);
