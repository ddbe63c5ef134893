/* ptrace/interrupts.h: what a stop needs where there is no BPF, and so no tripwire.
 *
 * Every thread is then interrupted, and its call is carried on (ptrace/continuation.h). Some calls
 * cannot be, and some timeouts only if it is known when they began. /proc shows both. */
#pragma once
#include <glib.h>
#include <stdint.h>

#include "base/error.h"
#include "heapwatch/tripwire.h"

struct interrupts;

/* Waits, without touching the process, until each of its threads can be interrupted. Fails with
 * -ETIMEDOUT if that does not happen in time, and -EPERM if the process may not be traced. */
int interrupts_await(uint32_t pid, uint64_t timeout_ns, struct error *err, struct interrupts **out);
void interrupts_free(struct interrupts *interrupts);

/* For a thread in its first stop, once a ptrace request has worked on it: a time that is no earlier
 * than the start of its call, or 0. */
uint64_t interrupts_call_began_ns(const struct interrupts *interrupts, uint32_t tid);

/* Like tripwire_look, but with no registers. Thread-safe. */
GArray *interrupts_look(uint32_t pid);
