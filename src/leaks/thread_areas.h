/* leaks/thread_areas.h: the threads' stacks and thread-local storage, and which parts are dead. */
#pragma once
#include "leaks/stacks.h"
#include "memory/memory_view.h"
#include "ptrace/hold.h"

struct thread_area {
	struct span span;
	const struct held_thread *thread; /* NULL if it has ended, or the process is running */
	uint32_t tid;			  /* 0 if it has ended, or is not known */
	bool is_stack;	  /* with any storage at its top; else storage alone, by a guess */
	bool is_dead;	  /* it has ended, or this is below its stack pointer */
	bool may_be_dead; /* its stack pointer is not known */
};

/* struct thread_area, in address order, from struct held_thread; or from NULL for a running
 * process, which is not woken. Memory is called dead only where it is certainly a stack: a
 * coroutine's may have anything below it. */
GArray *thread_areas_find(const struct memory_view *memory, const GArray *threads);

/* Fills in all but its `slots`. `areas` is from thread_areas_find. */
void thread_copy_stack(const struct memory_view *memory, GArray *areas,
		       const struct held_thread *thread, size_t most_bytes,
		       struct thread_stack *copy);
