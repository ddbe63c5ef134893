/* heapwatch/tripwire.h: what bpf/tripwire.bpf.c and ptrace/tripwire.c share. */
#pragma once
#include "heapwatch/saved_registers.h"

/* glibc and musl keep this signal for themselves. They let no program block it, and their handlers
 * do nothing if it comes unasked. */
#define HW_LIBC_SIGNAL 33

/* Of an armed thread, by its id in the first PID namespace. It is deleted as the thread trips. */
struct hw_wire {
	__u32 may_use_sigstop;
	__u32 escapes; /* times that the thread passed, for want of a signal */
};

enum hw_thread_flags {
	HW_THREAD_DEAD = 1 << 0,
	HW_THREAD_WORKER = 1 << 1, /* the kernel's, such as io_uring's; it runs no user code */
	HW_THREAD_ASLEEP = 1 << 2, /* in a system call that has yet to return */
	HW_THREAD_ARMED = 1 << 3,
	HW_THREAD_HAS_SIGNAL = 1 << 4, /* a harmless one, to trip with */
	HW_THREAD_SUSPENDED = 1 << 5,  /* by a freezer, or by job control under PTRACE_LISTEN */
	HW_THREAD_OF_INIT = 1 << 6,    /* to which BPF may send no signal */
	HW_THREAD_FILTERED = 1 << 7,
	HW_THREAD_DOOMED = 1 << 8, /* its process is being ended */
};

struct hw_thread {
	__u32 tid; /* in the reader's namespace */
	__u32 kernel_tid;
	__u32 flags;
	__u32 escapes;
	__u32 thread_count; /* of its process */
	__u32 exec_count;
	struct hw_saved_registers registers;
};
_Static_assert(sizeof(struct hw_thread) == 24 + sizeof(struct hw_saved_registers), "no padding");

/* The area in which the kernel saves the thread's vector registers follows this. */
struct hw_vectors {
	__u32 tid;
	__u32 size_bytes;
};
