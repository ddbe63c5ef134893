/* ptrace/exit_tracer.h: stays the tracer of a process for its whole life, so as to stop it at its
 * exit while its memory is still there. Signals and job control pass through, and system calls are
 * not traced, but carried on where tracing cuts them short (ptrace/continuation.h). It makes way
 * for a tracer that the program starts itself. If heapwatch dies, the process runs on. Its tracees
 * belong to the calling thread, which calls exit_tracer_next at every SIGCHLD and alarm. */
#pragma once
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "heapwatch/wakeup.h"

/* Resumes a process whose only thread is a stopped tracee: a command at its launch, or a child.
 * The table is from ptrace/wakeups.h. */
void exit_tracer_begin(uint32_t pid, bool meets_children,
		       const volatile struct hw_latest_call *latest_calls);

/* Lets a process go if it is stopped for an event; accepts any pid. One that is running stays
 * traced until the calling thread exits, as only that detaches a thread without waking it. */
void exit_tracer_end(uint32_t pid);

bool exit_tracer_has(uint32_t pid);
bool exit_tracer_is_loading(uint32_t pid); /* a new program, of which only the loader has run */

/* Each event leaves the process stopped. */
enum exit_tracer_event {
	TRACEE_NOTHING,
	TRACEE_CHILD,	/* has not run yet; call exit_tracer_begin or exit_tracer_decline at once */
	TRACEE_LOADED,	/* a new program, like a launch, until exit_tracer_proceed */
	TRACEE_EXITING, /* until exit_tracer_end */
};

/* Passes on what the threads have stopped for, until there is an event. */
enum exit_tracer_event exit_tracer_next(uint32_t *pid);
uint64_t exit_tracer_next_alarm_ns(void); /* or UINT64_MAX */
void exit_tracer_decline(uint32_t child);
void exit_tracer_proceed(uint32_t pid);
void exit_tracer_reap(void); /* now and then, for threads that died without stopping */

/* The wait status that it is about to end with, or -1 if it is not exiting. */
int exit_tracer_exit_status(uint32_t pid);

/* The rest is for ptrace/hold.h, which is how anyone else stops the process or sees its threads. */
void exit_tracer_resume(uint32_t pid);	   /* at the end of a hold; accepts any pid */
GArray *exit_tracer_threads(uint32_t pid); /* struct held_thread, of one that is exiting */

/* For a held thread that is dead or has stopped for an event. The thread goes on, or else the
 * result is true: it has left, or is parked at the exit. */
bool exit_tracer_take_event(uint32_t pid, uint32_t tid);
