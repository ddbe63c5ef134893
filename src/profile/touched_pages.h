/* profile/touched_pages.h: the sampled pages of each process, and the stack that first touched
 * each.
 *
 * A page counts as resident from the check that first finds it until one misses it, it is unmapped,
 * or it is touched as new again. So memory that comes and goes adds up to no growth. */
#pragma once
#include "profile/profile_state.h"

/* Any event of touches or of mappings. */
void touched_pages_apply(struct profile *profile, struct process_state *process,
			 const struct event *event);

/* Call it when the process's anonymous memory has been read again. */
void touched_pages_tick(struct profile *profile, struct process_state *process,
			int64_t anon_change_bytes, uint64_t time_ns);

/* The process has ended. Pages that no check has reached are taken to have been resident. */
void touched_pages_leave(struct profile *profile, struct process_state *process, uint64_t time_ns);

GArray *touched_pages_to_check(struct process_state *process, bool all); /* see profile/profile.h */
