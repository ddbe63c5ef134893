/* heapwatch/wakeup.h: the latest system call of each thread that an exit tracer traces. */
#pragma once
#include <linux/types.h>

/* The table is indexed by tid, modulo this. Of two threads that collide, one has no record. */
#define HW_LATEST_CALLS 32768

struct hw_latest_call {
	__u32 tid;
	__u32 number;
	__u64 began_ns; /* 0 if the kernel skipped our program */
	__u64 ended_ns; /* 0 while it runs, or likewise */
	__u32 sleeps;	/* once it has ended */
	__u32 was_signalled;
};
_Static_assert(sizeof(struct hw_latest_call) == 32, "no padding");
