/* ptrace/continuation.h: carries on a tracee's system call that only its being traced has cut
 * short.
 *
 * The kernel wakes a tracee even for a signal that it ignores. Its call then fails with EINTR,
 * starts again with its whole timeout, or returns a part of its work. So the thread is sent into a
 * stub, in the padding of its vDSO, which makes the calls of ptrace/remainder.h and returns their
 * total. The stub needs no tracer, so heapwatch may die meanwhile. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#include "heapwatch/wakeup.h"

/* Whether the stopped thread's process would never have got the signal if it were not traced. */
bool continuation_signal_is_ignored(uint32_t tid, int signal);

/* For a thread that has stopped for such a signal, or for PTRACE_INTERRUPT. `latest` is the
 * kernel's record of its call, or NULL. Returns 0, or the time at which the thread must be
 * interrupted, and this called again: a socket's or a terminal's timeout cannot be shortened. */
uint64_t continuation_begin(uint32_t pid, uint32_t tid, const struct hw_latest_call *latest);

/* For a thread that has stayed stopped since: takes that time off its call's timeout. */
void continuation_renew(uint32_t pid, uint32_t tid);

/* For a thread that has stopped for a signal that counts. It leaves the stub, if it is there, and
 * its call is as if that signal had been the first. A job stop also ends the call for good. */
void continuation_cancel(uint32_t tid, bool is_job_stop);
