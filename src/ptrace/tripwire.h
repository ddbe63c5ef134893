/* ptrace/tripwire.h: stops a traced thread at a point where that cuts no system call short.
 *
 * An armed thread sends itself a signal when it next returns from a system call, or when a timer
 * finds it in user code. Being traced, it then stops. So a thread that sleeps in a call need not be
 * woken: it cannot reach user code. The signal is one that does nothing if its tracer dies. */
#pragma once
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "heapwatch/tripwire.h"

struct tripwire;

void tripwire_prepare(void); /* makes the next tripwire_new quick */
int tripwire_new(uint32_t pid, struct error *err, struct tripwire **out);
void tripwire_free(struct tripwire *tripwire); /* once its threads are disarmed */
DEFINE_AUTO(struct tripwire, tripwire_free)

/* A struct hw_thread for each thread. Some may be missing, if others are exiting. Thread-safe. */
GArray *tripwire_look(const struct tripwire *tripwire);
GHashTable *tripwire_read_vectors(const struct tripwire *tripwire); /* GBytes, by tid */

bool tripwire_arm(uint32_t kernel_tid);
bool tripwire_disarm(uint32_t kernel_tid); /* false if it has tripped */

/* For a thread that makes no system calls. Returns a descriptor to close, or a negative errno. */
int tripwire_start_timer(uint32_t tid);

/* For an armed thread that blocks or handles every harmless signal. From now on, the death of
 * heapwatch sends the process a SIGCONT. */
void tripwire_allow_sigstop(struct tripwire *tripwire, uint32_t kernel_tid);

/* For a tracee that has tripped: whether this is the signal, which must not be passed on. */
bool tripwire_sent(uint32_t tid, int signal);

/* Whether a stopped tracee has a tripwire's SIGSTOP still to take. */
bool tripwire_is_pending(uint32_t tid);
