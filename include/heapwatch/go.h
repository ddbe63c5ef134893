/* heapwatch/go.h: how to find the two stacks of a Go program's thread: its own, and that of the
 * goroutine that it runs. */
#pragma once
#include <linux/types.h>

/* In the runtime's records of a goroutine (g) and of a thread (m). A thread's own stack has a g
 * too.
 */
enum {
	HW_GO_STACK_BOTTOM = 0,
	HW_GO_STACK_TOP = 8,
	HW_GO_THREAD = 48,
	HW_GO_SAVED_SP = 56,
	HW_GO_OWN_STACK = 0, /* in the m */
};

/* It only decides what is copied, so one that is wrong or stale can invent no frame. */
struct hw_go {
	/* The address of 32 bits that say how far from the thread pointer the current g is kept. */
	__u64 distance_at : 48;
	__u64 goroutine_offset : 16; /* in the m */
};
_Static_assert(sizeof(struct hw_go) == 8, "stored as one word");
