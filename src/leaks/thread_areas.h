/* leaks/thread_areas.h: the threads' stacks and thread-local storage, and which parts are dead. */
#pragma once
#include "leaks/memory.h"
#include "proc/hold.h"

struct thread_area {
	struct span span;
	uint32_t tid; /* 0 for dead stack */
};

/* struct thread_area, in address order, from struct held_thread. Memory is called dead only where
 * it is certainly a stack: a coroutine's may have anything below it. */
GArray *thread_areas_find(const struct memory_view *memory, const GArray *threads);

/* Appends the thread's registers as uint64_t. */
void thread_read_registers(const struct held_thread *thread, GArray *words);
