/* profile/sweep.h: two events change every block of a process. A loss of frees makes them
 * uncertain, and the process's end turns them into a sum for each stack. A sweep does either a few
 * thousand blocks at a time. */
#pragma once
#include "profile/profile_state.h"

/* Makes one block uncertain, at once. */
void sweep_doubt_block(struct profile *profile, struct process_state *process, struct block *block,
		       uint64_t time_ns);
void sweep_uncertain(struct profile *profile, struct process_state *process, uint64_t before_ns,
		     uint64_t time_ns);
/* Looks for signs of frees that no probe sees. `is_settled` if no free can still be on its way. */
void sweep_check_frees(struct profile *profile, struct process_state *process, bool is_settled);
void sweep_ended(struct profile *profile, struct process_state *process, uint64_t time_ns);

/* Works through about this many blocks, or to the end of a sweep. */
void sweep_advance(struct profile *profile, size_t blocks);
bool sweep_has_ended_process(const struct profile *profile);
void sweep_cancel_all(struct profile *profile);
