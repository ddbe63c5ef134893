/* ptrace/stopper.h: the tracer's side of a hold. It brings each thread to a stop with a tripwire,
 * or makes sure that it sleeps behind one. Only the tracer calls these, except where noted. */
#pragma once
#include "base/error.h"
#include "ptrace/tracee.h"

struct stopper;

/* Any thread may call this. `is_traced` says that the tracer has every thread already. */
int stopper_new(uint32_t pid, bool is_traced, struct error *err, struct stopper **out);

/* Without tripwires it interrupts every thread, so it first waits as ptrace/interrupts.h says. */
int stopper_new_interrupting(uint32_t pid, uint64_t timeout_ns, struct error *err,
			     struct stopper **out);
void stopper_free(struct stopper *stopper); /* any thread, after stopper_finish */

/* May be called again, to take in the threads that have woken since. Fills `threads` with a struct
 * held_thread for each, in no order. */
int stopper_stop(struct stopper *stopper, uint64_t timeout_ns, struct error *err, GArray *threads);

/* Whether a thread that was asleep has stopped or ended since. Also clears away a SIGSTOP. */
bool stopper_poll(struct stopper *stopper);
void stopper_wake(struct stopper *stopper, uint32_t tid); /* for the next stopper_stop */
bool stopper_is_intact(struct stopper *stopper);
GHashTable *stopper_saved_vectors(const struct stopper *stopper); /* GBytes by tid, or NULL */

/* Leaves the threads traced, with no tripwire and none of their signals. */
void stopper_finish(struct stopper *stopper);

/* For another thread, during stopper_stop. A thread that calls exec waits for its traced siblings
 * to be reaped, and meanwhile holds a lock that PTRACE_SEIZE needs. */
void stopper_reap(const struct stopper *stopper);
