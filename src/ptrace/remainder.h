/* ptrace/remainder.h: what is left to do of a system call that was interrupted: the rest of its
 * data, and the rest of its time. For the tracer of the stopped thread. */
#pragma once
#include <sys/socket.h>
#include <time.h>

#include "machine/system_call.h"

struct interruption {
	uint32_t pid;
	uint32_t tid;
	struct system_call call; /* as the program made it */
	long result;		 /* so far */
	uint64_t began_ns;	 /* of the latest part of the call, if it has had several */
	uint64_t ended_ns;
	bool slept_once;      /* so whatever that part moved, it moved at its beginning */
	bool has_moved_data;  /* in that part */
	uint64_t deadline_ns; /* from an earlier remainder, or 0 */
};

/* What the calls of a remainder point to. */
union remainder_data {
	struct {
		struct iovec piece;
		struct msghdr piece_message;
		struct msghdr rest_message;
	};
	struct {
		struct timespec timeout;
		uint64_t ring_arguments[3];
	};
};

struct remainder {
	long done; /* if above 0, the calls' results add to it, and their errors count as 0 */
	struct system_call first;
	long first_whole; /* if above 0, `second` follows when `first` gives this */
	struct system_call second;
	union remainder_data data;

	uint64_t deadline_ns; /* or 0 */
	bool needs_waking;    /* at the deadline, which the calls do not keep by themselves */
};

enum remainder_kind {
	REMAINDER_NONE,	   /* the call is over, or the kernel will carry it on exactly */
	REMAINDER_CALLS,   /* those in the remainder */
	REMAINDER_OVERDUE, /* its time is up, and `done` is its result */
};

/* `data_address` is where the remainder's data will be in the thread's memory. */
enum remainder_kind remainder_of(const struct interruption *interruption, uint64_t data_address,
				 struct remainder *out);
