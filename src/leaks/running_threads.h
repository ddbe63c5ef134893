/* leaks/running_threads.h: where the threads of a running process are. None is woken. */
#pragma once
#include "memory/memory_view.h"

struct thread_place {
	uint32_t tid;
	bool is_main;
	uint64_t stack_pointer;		  /* or 0, as for one that is on a CPU */
	uint64_t tcb;			  /* or 0 */
	const struct held_thread *thread; /* NULL unless it is stopped */
};

GArray *running_threads_find(const struct memory_view *memory); /* struct thread_place */
