/* gate/resume.h: every place at which a held process will go on running: where each thread is, and
 * where each signal handler that is under way will return to. */
#pragma once
#include "proc/hold.h"

struct resume_point {
	uint64_t pc;
	struct held_thread *thread; /* or NULL, and then */
	uint64_t saved_at;	    /* the address of the word in a signal frame */
	struct hold *hold;
};

/* struct resume_point. Some may be of handlers that have returned, and then mean nothing. */
GArray *resume_points(struct hold *hold);

bool resume_move(struct resume_point *point, int memory, uint64_t pc);
