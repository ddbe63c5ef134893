/* heapwatch/heaps.h: heaps that a program can free all at once: mimalloc's, and jemalloc's arenas.
 * A heap is known by its address, an arena by its index plus 1, and 0 is neither. */
#pragma once

/* How an allocator's functions name a heap. */
enum hw_heaps {
	HW_HEAPS_NONE,
	HW_HEAPS_BY_POINTER,
	HW_HEAPS_BY_FLAGS, /* jemalloc's, whose top bits are MALLOCX_ARENA */
};

#define HW_ARENA_SHIFT 20
#define HW_ARENA_LIMIT 4096
/* The heap of a block that an untracked one was resized into, in place. */
#define HW_ANY_HEAP HW_ARENA_LIMIT

/* What a function does that gives and frees no single block. */
enum hw_heap_call {
	/* Of kind HW_CALL_HEAP_QUERY. */
	HW_HEAP_CALL_NEW,
	HW_HEAP_CALL_THEAP, /* returns another name for the heap, good in this thread */
	HW_HEAP_CALL_MALLCTL,
	HW_HEAP_CALL_MALLCTL_BY_MIB,

	/* Of kind HW_CALL_HEAP_ORDER. */
	HW_HEAP_CALL_SET_DEFAULT,
	HW_HEAP_CALL_DELETE,
	HW_HEAP_CALL_DESTROY,
	HW_HEAP_CALL_UNKNOWN_FREE, /* frees blocks, and there is no telling which */
};

/* What a record of kind HW_HEAP says of its `heap`. */
enum hw_heap_change {
	HW_HEAP_HOLDS,	   /* the block at `other`, which is the thread's next record */
	HW_HEAP_MADE,	   /* it is new, so it has been no thread's default */
	HW_HEAP_ALIAS,	   /* `other` stands for it, until the thread exits */
	HW_HEAP_DELETED,   /* it is gone, and its blocks stay */
	HW_HEAP_DESTROYED, /* it is gone with its blocks */

	/* A call that frees all of its blocks has begun. The same thread says how it ended. */
	HW_HEAP_EMPTYING,
	HW_HEAP_EMPTIED,
	HW_HEAP_KEPT,

	/* Of no heap in particular. */
	HW_HEAP_UNKNOWN_FREE,
	HW_HEAP_EVICTED, /* the gate will not see the free of the block at `other` */
};
