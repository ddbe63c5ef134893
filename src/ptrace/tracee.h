/* ptrace/tracee.h: one thread that the calling thread traces. */
#pragma once
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "machine/system_call.h"

/* The kernel's own results, for a call that it is going to start again. */
#define KERNEL_ERESTARTSYS 512
#define KERNEL_ERESTARTNOINTR 513
#define KERNEL_ERESTARTNOHAND 514
#define KERNEL_ERESTART_RESTARTBLOCK 516

struct held_thread {
	uint32_t tid;
	bool is_asleep;	  /* so no ptrace request works on it */
	bool is_filtered; /* by seccomp */
	struct user_regs_struct registers;
	GBytes *vector_registers; /* as the kernel saves them; only from hold_begin_reading */
};

enum tracee_state {
	TRACEE_RUNNING,
	TRACEE_INTERRUPTED,
	TRACEE_JOB_STOPPED,
	TRACEE_AT_SYSCALL,
	TRACEE_SIGNALLED,
	TRACEE_DEAD, /* and waiting to be reaped */
	TRACEE_GONE,
};

/* Never waits, and leaves the stop unreported: the kernel then still delivers its signal if
 * heapwatch dies. *signal is 0 unless the state is TRACEE_SIGNALLED. */
enum tracee_state tracee_peek(uint32_t tid, int *signal);

/* Between two peeks; `round` counts from 0. The pause grows, because a tracer at real-time priority
 * that polled fast would keep the CPU from the very thread that it waits for. */
void tracee_pause(unsigned round);

void tracee_reap(uint32_t tid);

/* All of it, or false. They heed the pages' protection, as the thread itself would. */
bool tracee_read(uint32_t tid, uint64_t address, void *bytes, size_t length);
bool tracee_write(uint32_t tid, uint64_t address, const void *bytes, size_t length);

/* The vector and floating-point registers of a thread, or NULL if it is not stopped. */
GBytes *tracee_read_vectors(uint32_t tid);

/* So that a peek shows it no more. Only for stops that carry no signal. After an exec by a thread
 * other than the main one, the kernel refuses every request until this is done. */
void tracee_consume_stop(uint32_t tid);

/* Resumes a stopped thread with the signal, if any. It stops again before it runs any code. */
void tracee_stop_again(uint32_t tid, int signal);

/* Reads the registers of a thread that was interrupted. A few system calls fail with EINTR when a
 * signal wakes them; these are set to start again, unless a signal handler runs first. So is a
 * timed wait that would go on through restart_syscall, if a seccomp filter may forbid that. */
bool tracee_settle(uint32_t tid, struct user_regs_struct *registers);
