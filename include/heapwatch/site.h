/* heapwatch/site.h: what one probe tells BPF about the instruction that it sits on. */
#pragma once
#include <linux/types.h>

enum hw_call {
	HW_CALL_ALLOC,		 /* returns the block, or NULL */
	HW_CALL_ALLOC_INTO,	 /* stores the block at `pointer`, and returns 0 */
	HW_CALL_RESIZE,		 /* realloc: `pointer` is the old block, and may be NULL */
	HW_CALL_RESIZE_IN_PLACE, /* xallocx: succeeded if it returns at least the size */
	HW_CALL_FREE,		 /* `pointer` is the block */

	/* A return probe aborts a program that throws through it, so operator new has a probe
	 * near its entry, where bp is still the caller's, and one on each way out. Calls that it
	 * makes to other probed functions count as the program's own, and a result that one of
	 * them already reported is not reported again. */
	HW_CALL_NEW,
	HW_CALL_NEW_EXIT, /* `pointer` is the result; ignored unless a HW_CALL_NEW is pending */

	HW_CALL_GATE, /* not in an allocator: see heapwatch/gate.h */
};

/* Registers go by their number in instruction encodings: rax 0, rcx 1, rdx 2, rbx 3, rsp 4,
 * rbp 5, rsi 6, rdi 7, r8 to r15. */
#define HW_NO_REGISTER 16

/* Conditions go by the low four bits of the jcc opcode. */
#define HW_ALWAYS 16

/* The first four kinds of call also get a return probe on the same instruction, so for them
 * the return address must be on top of the stack. */
struct hw_site {
	__u64 call : 3;	       /* enum hw_call */
	__u64 size : 5;	       /* the register that holds the size, or HW_NO_REGISTER */
	__u64 count : 5;       /* the one that multiplies it, as in calloc */
	__u64 pointer : 5;     /* the one that holds the pointer */
	__u64 condition : 5;   /* the probe counts only when the flags meet this */
	__u64 stack_words : 8; /* the return address is this many words above sp */
	__u64 stepped : 1;     /* the kernel has to single-step this instruction */

	/* Calls no other probed function, so it needs no return probe when it is not sampled. */
	__u64 innermost : 1;

	/* Filled in when the probe is attached. */
	__u64 libc : 1;	  /* in a C library, and not in an allocator that may replace it */
	__u64 slot : 14;  /* the process's place in the table of targets */
	__u64 epoch : 16; /* probes of an earlier attach to that slot do nothing */
};
_Static_assert(sizeof(struct hw_site) == 8, "a site travels as the probe's cookie");
