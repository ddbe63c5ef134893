/* leaks/thread_layout.h: where a thread keeps pointers, as far as that depends on the machine.
 *
 * The thread pointer points to the C library's thread control block (TCB), which starts with its
 * own address. Thread-local variables lie just below. */
#pragma once
#include <glib.h>
#include <stdbool.h>

#include "base/span.h"
#include "heapwatch/unwind.h"
#include "machine/thread.h"

#define TCB_WORDS 288
#define TCB_ALIGNMENT 64
#define GLIBC_SELF_WORD 2 /* its address again, after the table of thread-local storage */
#define GLIBC_LIST_WORD 88
#define MUSL_TID_WORD 6

static inline uint64_t tcb_address(const struct user_regs_struct *registers)
{
	return registers->fs_base;
}

/* `words` are the first GLIBC_SELF_WORD + 1 at the address. */
static inline bool tcb_is_at(uint64_t address, const uint64_t *words)
{
	return words[0] == address && words[GLIBC_SELF_WORD] == address;
}

/* Where this many bytes of the thread's static thread-local storage would be. */
static inline struct span tls_span(uint64_t tcb, uint64_t bytes)
{
	return (struct span){ tcb - MIN(bytes, tcb), tcb };
}

bool registers_are_in_exit(const struct user_regs_struct *registers); /* the system call */
struct hw_regs registers_for_unwinding(const struct user_regs_struct *registers);

/* Appends, as uint64_t, the general and vector registers that the program may still use.
 * `vectors` may be NULL. */
void registers_append_live(const struct user_regs_struct *registers, GBytes *vectors,
			   GArray *words);
