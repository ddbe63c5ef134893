/* leaks/tcb.h: the C library's thread control blocks (TCBs), known by their shape. */
#pragma once
#include "leaks/thread_layout.h"
#include "memory/memory_view.h"

#define LEAST_STACK_BYTES 2048

/* Words of glibc's. */
#define GLIBC_TID_WORD (GLIBC_LIST_WORD + 2)
#define GLIBC_UNWIND_WORD (GLIBC_LIST_WORD + 8) /* where pthread_exit jumps to */
#define GLIBC_STATE_WORD (GLIBC_LIST_WORD + 9)

struct own_stack {
	struct span span; /* empty if the TCB has none */
	uint64_t guard_bytes;
};

/* The memory that holds a thread's stack, storage and TCB. `words` are the TCB's first TCB_WORDS.
 */
struct own_stack tcb_own_stack(const uint64_t *words, uint64_t tcb);

/* uint64_t: every place near the end of an anonymous mapping that has its own address, as a TCB of
 * any C library does. There is the top of a stack, unless glibc is 2.42 or later. */
GArray *tcb_candidates(const struct memory_view *memory);
