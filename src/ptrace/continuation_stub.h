/* ptrace/continuation_stub.h: the code with which a tracee finishes a system call by itself.
 *
 * It starts with the instruction for a system call, the remainder's first, and its stack pointer at
 * a frame. It makes the second call if the first gives `first_whole`, works out the result as
 * struct remainder says, and returns as if from the original call. A second connect fails with
 * EALREADY when it times out, which the stub turns into the first one's EINPROGRESS. */
#pragma once
#include "ptrace/remainder.h"

#define STUB_BYTES 160
#define NO_RESULT (-4096) /* that a call can give */

/* Lies below the thread's red zone, where a signal's frame would go. It is small enough for what
 * Go leaves there. */
struct stub_frame {
	long done;
	long first_whole;
	struct system_call second;
	struct system_call original;
	uint64_t return_ip;
	uint64_t return_sp;
	union remainder_data data;

	/* Only for the tracer. */
	long first_result; /* of the original call */
	long known_done;
	uint64_t deadline_ns;
};

extern const uint8_t continuation_stub[STUB_BYTES];
