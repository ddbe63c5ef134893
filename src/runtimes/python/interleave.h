/* runtimes/python/interleave.h: puts a thread's Python frames among its native ones.
 *
 * Each call of the interpreter's loop gives way to the Python frames that it runs. The
 * interpreter's other frames stay only at the two ends of the stack. Those in between merely pass a
 * call on, and change as the bytecode is specialized, which would split one line's stack.
 * The one that called the C library stays too: it tells an arena from an extension's mapping. */
#pragma once
#include "base/cleanup.h"
#include "heapwatch/python.h"

#include <stdbool.h>
#include <stdint.h>

enum python_role {
	PYTHON_ROLE_NONE,
	PYTHON_ROLE_C_LIBRARY,	 /* only for the innermost frames */
	PYTHON_ROLE_SHARED_FILE, /* in a file that holds more than the interpreter */
	PYTHON_ROLE_INTERPRETER,
	PYTHON_ROLE_LOOP,
};

struct python_native_frame {
	enum python_role role;
	uint32_t stack_pointer; /* the low half */
};

/* An index among the native frames, or among the record's entries. */
struct python_pick {
	uint16_t index;
	bool is_python;
};

#define PYTHON_MAX_PICKS (HW_MAX_FRAMES + HW_MAX_PYTHON_ENTRIES)

/* All go from the innermost frame outwards. `has_ends` is false for versions whose entries have
 * none, and whose loop runs one frame in each call. Returns the number of picks. */
uint32_t python_interleave(const struct python_native_frame *native, uint32_t depth,
			   const struct hw_python_stack_record *python, bool has_ends,
			   struct python_pick picks[PYTHON_MAX_PICKS]);
