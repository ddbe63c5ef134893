/* ptrace/exit_tracer.h: stays the tracer of a process for its whole life, so as to stop it at its
 * exit while its memory is still there. Signals and job control pass through, and system calls are
 * not traced, but carried on where tracing cuts them short (ptrace/continuation.h). It makes way
 * for a tracer that the program starts itself. If heapwatch dies, the process runs on. Escorts
 * belong to the calling thread, which calls escort_next at every SIGCHLD and alarm. */
#pragma once
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "heapwatch/wakeup.h"

/* Resumes a process whose only thread is a stopped tracee: a command at its launch, or a child.
 * The table is from ptrace/wakeups.h. */
void escort_begin(uint32_t pid, bool meets_children,
		  const volatile struct hw_latest_call *latest_calls);

/* Lets a process go if it is stopped for news; accepts any pid. One that is running keeps its
 * escort until the calling thread exits, as only that detaches a thread without waking it. */
void escort_end(uint32_t pid);

bool escort_has(uint32_t pid);
bool escort_is_loading(uint32_t pid); /* a new program, of which only the loader has run */

/* Each leaves the process stopped. */
enum escort_news {
	ESCORT_NOTHING,
	ESCORT_CHILD,	/* has not run yet; call escort_begin or escort_decline at once */
	ESCORT_LOADED,	/* a new program, like a launch, until escort_proceed */
	ESCORT_EXITING, /* until escort_end */
};

/* Passes on what the threads have stopped for, until there is news. */
enum escort_news escort_next(uint32_t *pid);
uint64_t escort_next_alarm_ns(void); /* or UINT64_MAX */
void escort_decline(uint32_t child);
void escort_proceed(uint32_t pid);
void escort_reap(void); /* now and then, for threads that died without stopping */

void escort_resume(uint32_t pid);     /* at the end of a hold; accepts any pid */
GArray *escort_threads(uint32_t pid); /* struct held_thread, once they are stopped */

/* For whoever holds the process, when a thread is dead or stops for an event. The thread goes on,
 * or else the result is true: it has left, or is parked at the exit. */
bool escort_take_event(uint32_t pid, uint32_t tid);

/* The wait status that it is about to end with, or -1 if it is not exiting. */
int escort_exit_status(uint32_t pid);
