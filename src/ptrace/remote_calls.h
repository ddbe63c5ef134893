/* ptrace/remote_calls.h: system calls that a held thread makes for us.
 *
 * They are written into a cave as a script, which ends by restoring the thread's signal mask and
 * registers and going back to where it was. heapwatch stops the thread before that end and does it
 * more exactly; but if heapwatch dies at any moment, the thread finds its own way back. */
#pragma once
#include "ptrace/cave.h"
#include "ptrace/hold.h"
#include "ptrace/script.h"

#define REMOTE_UNKNOWN_FILTER                                                                      \
	"process %u runs under seccomp, and heapwatch cannot tell what it allows; leave out "      \
	"--inject, or run heapwatch with CAP_SYS_ADMIN and no seccomp filter of its own (for the " \
	"service, install the drop-in no-seccomp.conf)"

struct remote_caller;

/* Chooses a thread and one of the caves, and changes nothing. The arguments must outlive it.
 * Fails with -EINPROGRESS if every thread is asleep in a call that must not be disturbed. */
int remote_caller_new(struct process *process, struct hold *hold, int memory, const GArray *caves,
		      struct error *err, struct remote_caller **out);
void remote_caller_free(struct remote_caller *caller);
DEFINE_AUTO(struct remote_caller, remote_caller_free)

/* Fails unless the thread's seccomp filters allow every call. */
int remote_check(const struct remote_caller *caller, const struct remote_script *script,
		 struct error *err);

/* Checks likewise, and makes every call, even after one has failed. That is a failure too, with the
 * call's errno. After -ETIMEDOUT the thread may not be held any more, so end the hold at once. */
int remote_run(struct remote_caller *caller, const struct remote_script *script, struct error *err,
	       int64_t *first_result);
