/* types/python_globals.h: the modules of a CPython process, and their global variables. */
#pragma once
#include "types/python_heap.h"

struct python_global {
	const char *module; /* its name */
	uint64_t name;	    /* the address of a string */
	uint64_t entry;	    /* where that address is, and then its value */
	uint64_t value;
	uint64_t length;      /* of its value, if that is a container */
	uint32_t block;	      /* of its value; NO_BLOCK if that is newer than the table */
	GArray *later_blocks; /* uint32_t, or NULL: see types/python_newer.h */
};

struct python_globals {
	/* struct python_global. Those of __main__ come first, and then each module's by its name.
	 * None is a module, a module's dict, or an object that is not on the heap. */
	GArray *variables;
	GArray *module_blocks; /* uint32_t: the modules themselves, their dicts and their tables */
	GStringChunk *names;
	const struct memory_view *memory;
	int minor;
};

/* The table has its index. The result borrows only the view. */
struct python_globals *python_globals_find(struct python_heap *heap);
void python_globals_free(struct python_globals *globals); /* accepts NULL */
DEFINE_AUTO(struct python_globals, python_globals_free)

static inline uint64_t python_global_length(const struct memory_view *memory, uint64_t value)
{
	return memory_view_word(memory, value + 2 * sizeof(uint64_t));
}

/* As in `__main__.SESSIONS`. It reads the process. Release it with g_free. */
char *python_global_name(const struct python_globals *globals, const struct python_global *global);
