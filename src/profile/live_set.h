/* profile/live_set.h: applies allocations, frees and resizes to a process's blocks. The latest
 * event at an address decides what is live there. */
#pragma once
#include "profile/profile_state.h"

void live_set_apply(struct profile *profile, struct process_state *process,
		    const struct event *event);
void live_set_forward(struct profile *profile, struct process_state *process,
		      const struct forwarding *forwarding);

/* Takes every open resize to have succeeded. */
void live_set_close_resizes(struct profile *profile, struct process_state *process);

/* `alone` if the process goes on. Do not use the thread afterwards. */
void live_set_end_thread(struct profile *profile, struct process_state *process,
			 struct profiled_thread *thread, bool alone);
