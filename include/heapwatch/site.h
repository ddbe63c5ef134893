/* heapwatch/site.h: what one probe tells BPF about the instruction that it sits on.
 *
 * No probe is a return probe, which would put the kernel's own address on the target's stack.
 * A function that gives a block has one probe near its entry, where the frame pointer is still the
 * caller's, and one on each way out. The place of the return address, its slot, ties the two
 * together. */
#pragma once
#include "heapwatch/encoding.h"
#include "heapwatch/hash.h"

enum hw_call {
	HW_CALL_ALLOC,		 /* returns the block, or NULL */
	HW_CALL_ALLOC_INTO,	 /* stores the block at `pointer`, and returns 0 */
	HW_CALL_RESIZE,		 /* realloc: `pointer` is the old block, and may be NULL */
	HW_CALL_RESIZE_IN_PLACE, /* xallocx: succeeded if it returns at least the size */
	HW_CALL_FREE,		 /* `pointer` is the block */

	/* operator new runs the program's new_handler. So the calls that it makes count as the
	 * program's own, and a result that one of them gave is not reported again. */
	HW_CALL_NEW,

	/* About whole heaps: see enum hw_heap_call. The calls that they make are not hidden. */
	HW_CALL_HEAP_ORDER, /* `pointer` is the heap; it has no exits */
	HW_CALL_HEAP_QUERY,

	HW_CALL_COPY_STRING, /* `size` is the string, and `count` the most characters to copy */

	/* Both are ignored unless a call is pending at their slot. */
	HW_CALL_EXIT,  /* the function is sure to return: see enum hw_result */
	HW_CALL_LEAVE, /* it is sure to jump through a pointer, maybe to code with no probes */

	HW_CALL_GATE, /* not in an allocator: see heapwatch/gate.h */
};

/* How an exit knows what will be returned. HW_NO_REGISTER holds 0. */
enum hw_result {
	HW_RESULT_SUM,	  /* `pointer`, plus `size` words */
	HW_RESULT_LOAD,	  /* the word at that address */
	HW_RESULT_STORE,  /* `pointer`; on the way, `size` is stored at the address in `count` */
	HW_RESULT_EITHER, /* if the condition is met, that store and 0; if not, `pointer` */
};

/* A call that begins this close below a pending one was made by it: there is no room in between for
 * a signal's frame, nor for what a fiber leaves unused of its stack. */
#define HW_NEAR_BYTES 1024

#define HW_SHORT_BYTES 32
#define HW_LOW_WORDS 64

struct hw_site {
	__u64 call : 4;	       /* enum hw_call */
	__u64 size : 5;	       /* the register that holds the size, or HW_NO_REGISTER */
	__u64 count : 5;       /* the one that multiplies it, as in calloc */
	__u64 pointer : 5;     /* the one that holds the pointer */
	__u64 condition : 5;   /* the probe counts only when the flags meet this */
	__u64 stack_words : 6; /* see hw_site_words() */
	__u64 stepped : 1;     /* the kernel has to single-step this instruction */

	/* At an entry, the function's own frames lie within HW_NEAR_BYTES << form of its slot.
	 * At an exit, an enum hw_result. */
	__u64 form : 3;
	__u64 length : 3; /* if not 0, an entry's function ends within HW_SHORT_BYTES << length */
	__u64 leaves : 1; /* an entry that stands for a HW_CALL_LEAVE too, on that condition */

	/* If the allocator has heaps, 1 + the register that names one, which may be HW_NO_REGISTER.
	 * For a call about whole heaps, its enum hw_heap_call. */
	__u64 heap : 5;
	__u64 arenas : 1; /* it names them HW_HEAPS_BY_FLAGS */

	/* Filled in when the probe is attached. */
	__u64 libc : 1;	 /* in a C library, and not in an allocator that may replace it */
	__u64 slot : 11; /* the process's place in the table of targets */
	__u64 epoch : 8; /* probes of an earlier attach to that slot do nothing */
};
_Static_assert(sizeof(struct hw_site) == 8, "a site travels as the probe's cookie");

HW_INLINE int hw_call_has_exits(enum hw_call call)
{
	return call != HW_CALL_FREE && call != HW_CALL_HEAP_ORDER;
}

HW_INLINE int hw_call_is_about_heaps(enum hw_call call)
{
	return call == HW_CALL_HEAP_ORDER || call == HW_CALL_HEAP_QUERY;
}

/* A function with only one branch has no second instruction for a probe. Then its entry counts
 * always, and is also an exit that returns `pointer` when the condition is met. */
HW_INLINE int hw_site_is_whole(struct hw_site site)
{
	return (site.call == HW_CALL_ALLOC || site.call == HW_CALL_NEW) &&
	       site.pointer != HW_NO_REGISTER;
}

/* How many words above sp the return address is. An exit may lie in a large frame, and has no use
 * for `length`, which holds the high bits. */
HW_INLINE __u64 hw_site_words(struct hw_site site)
{
	return site.stack_words + (site.call == HW_CALL_EXIT ? site.length * HW_LOW_WORDS : 0);
}
