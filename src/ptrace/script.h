/* ptrace/script.h: code that makes a few system calls in a target's thread, and then sends the
 * thread back to where it was. It leaves the flags and the stack alone. */
#pragma once
#include "ptrace/tracee.h"

#define SCRIPT_NAME "heapwatch-gate"
#define REMOTE_MAX_CALLS 3

/* Arguments that stand for something else. */
#define REMOTE_NAME 0xfffffffffffffff1	       /* the address of SCRIPT_NAME */
#define REMOTE_FIRST_RESULT 0xfffffffffffffff2 /* what the script's first call returned */

struct remote_call {
	const char *name; /* NULL ends a script */
	uint32_t number;
	unsigned argument_count;
	uint64_t arguments[6];
	bool may_fail;
};

/* Initialises all but `may_fail`. */
#define REMOTE_CALL(call, ...)                                                                     \
	.name = #call, .number = SYS_##call, .arguments = { __VA_ARGS__ },                         \
	.argument_count = G_N_ELEMENTS(((uint64_t[]){ __VA_ARGS__ }))

struct remote_script {
	struct remote_call calls[REMOTE_MAX_CALLS + 1];
};

/* The instructions follow this. The name also shows that the script is ours. */
struct script_data {
	char name[16];
	uint64_t signal_mask;
	uint64_t resume_at;
};

/* Its bytes, to be run at `address` by a stopped thread that has these registers and this mask.
 * `last` is made after the script's calls. */
GByteArray *script_assemble(const struct remote_script *script, const struct remote_call *last,
			    uint64_t address, const struct user_regs_struct *registers,
			    uint64_t signal_mask);
