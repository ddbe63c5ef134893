/* proc/timeouts.h: makes a tracee's waits run out. It is woken even by a signal that it ignores,
 * and a call that tracee_settle starts again has its whole timeout anew, so a stream of such
 * signals would keep it waiting for ever. */
#pragma once
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

GHashTable *timeouts_new(void);

/* For each stop that the thread is about to leave. Ends an interrupted wait that is overdue.
 * True if the thread is to go on with PTRACE_SYSCALL, which shows when the wait is over. */
bool timeouts_follow(GHashTable *timeouts, uint32_t tid);
