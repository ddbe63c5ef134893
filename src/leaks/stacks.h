/* leaks/stacks.h: settles which pointers in a stack are stale, where only unwinding can tell.
 * That reads files, so it works on a copy, after the process has been let go. */
#pragma once
#include "base/span.h"
#include "heapwatch/unwind.h"
#include "leaks/graph.h"
#include "symbols/module_file.h"

struct stack_slot {
	uint64_t address;
	uint32_t edge;
};

struct thread_stack {
	uint32_t tid;
	struct hw_regs regs;
	bool called_exit;
	uint64_t outer_frame; /* an address in one of the thread's outermost frames, or 0 */

	struct span span; /* from the stack pointer up */
	uint64_t *words;
	bool is_cut; /* short of the stack's end */

	/* struct stack_slot: those below the stack pointer and, if it called exit, the rest too. */
	GArray *slots;
};

void thread_stack_free(struct thread_stack *copy);

/* Where a file is mapped executable. */
struct mapped_code {
	struct span span;
	uint64_t file_offset;
	const struct module_file *file;
};

/* Makes a root of each slot of the graph's stacks that is, or may be, in use. `code` has struct
 * mapped_code, in address order. */
void stacks_add_roots(struct graph *graph, GArray *code);
