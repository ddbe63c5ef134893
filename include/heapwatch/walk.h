/* heapwatch/walk.h: what every machine's heapwatch/unwind.h has in common. */
#pragma once
#include <linux/types.h>

enum hw_walk {
	HW_WALK_ON,
	HW_WALK_COMPLETE,
	HW_WALK_CUT,
	HW_WALK_BROKEN,
	HW_WALK_UNFINISHED, /* BPF had no rule */
};

/* Returns the word at an address on the stack, or 0 if it cannot be read. */
typedef __u64 hw_read_fn(void *stack, __u64 address);
