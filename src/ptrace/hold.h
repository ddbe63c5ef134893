/* ptrace/hold.h: keeps every thread of a process from running its code, and lets them go again.
 *
 * No system call is cut short: a thread that sleeps in one is left asleep, and stops if the call
 * returns. Signals are passed on, and a process that was stopped stays stopped. If heapwatch dies,
 * the threads resume by themselves. Ctrl-Z waits for the end. docs/stops.md has the rest.
 * One thread makes all the calls for a hold, and makes ptrace requests only through hold_call. */
#pragma once
#include "proc/process.h"
#include "ptrace/tracee.h"

struct hold;

/* The first hold takes a while before it touches the process. This does that part ahead. */
void hold_prepare(void);

/* Fails with -EBUSY if the process is traced already, -ETIMEDOUT if a thread has not stopped in
 * time, and -ESRCH if it has gone. A command that this thread holds at its launch may be held too,
 * and is still held afterwards; one with an exit tracer keeps it. */
int hold_begin(struct process *process, uint64_t timeout_ns, struct error *err, struct hold **out);

/* The same, for a caller that will run nothing in the process. It gets the vector registers too,
 * and can hold a process that its exit tracer has at its exit, which stays there afterwards.
 * It works without BPF too, but may then wait as long again for a moment when that is harmless. */
int hold_begin_reading(struct process *process, uint64_t timeout_ns, struct error *err,
		       struct hold **out);
bool hold_is_at_exit(const struct hold *hold);
uint64_t hold_began_ns(const struct hold *hold); /* after any such wait */

void hold_end(struct hold *hold); /* with the last reference, lets the threads go */
DEFINE_AUTO(struct hold, hold_end)

const GArray *hold_threads(const struct hold *hold); /* at least one struct held_thread, by tid */
struct held_thread *hold_thread(const struct hold *hold, size_t index);

/* False if the process has been killed, or a thread has run after all. */
bool hold_is_intact(struct hold *hold);

/* A 64-bit thread that is stopped, and so can be made to run code. A sleeper is woken for this only
 * if its call resumes exactly. NULL if there is no such thread, and none has woken in time. */
struct held_thread *hold_borrow_thread(struct hold *hold, uint64_t patience_ns);

/* Runs the function on the thread that is the tracer. */
void hold_call(struct hold *hold, void (*job)(void *argument), void *argument);

/* For a hold whose threads are all asleep, and which costs the process nothing while they are.
 * Calls `woke` once, on any thread, when that changes. The next hold_begin for the process then
 * shares this hold. If that takes long, or Ctrl-Z is pressed, it lapses: the threads go free. */
void hold_until_woken(struct hold *hold, void (*woke)(void *context), void *context);
bool hold_has_lapsed(const struct hold *hold);
