/* runtimes/python/pymalloc.h: where CPython keeps the pointers to its allocator of small objects.
 * The compiler inlines pymalloc behind tests of those pointers, so probes on its functions see few
 * of its calls. Addresses are the file's own. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#include "symbols/module_file.h"

#define PYMALLOC_DOMAINS 2 /* PyMem_Malloc's and PyObject_Malloc's */

/* In the order of a PyMemAllocatorEx, where they follow a context that pymalloc ignores. */
enum pymalloc_function {
	PYMALLOC_MALLOC,
	PYMALLOC_CALLOC,
	PYMALLOC_REALLOC,
	PYMALLOC_FREE,
	PYMALLOC_FUNCTIONS,
};

struct pymalloc_table {
	uint64_t context;
	uint64_t functions[PYMALLOC_FUNCTIONS];
};

struct pymalloc {
	uint64_t tables[PYMALLOC_DOMAINS];
	uint64_t functions[PYMALLOC_FUNCTIONS];
	uint64_t malloc_file_offset;
	uint64_t arena_slot, arena_function; /* the pointer to what maps an arena, and its value */
	uint64_t data_start, data_end;	     /* of the section that has the tables */
	bool has_one_gil;		     /* so only one thread at a time is in pymalloc */
};

/* NULL unless the file is a supported CPython that starts with pymalloc. Release it with g_free.
 * Sets `is_hidden` for a supported one whose tables cannot be found. */
struct pymalloc *pymalloc_find(const struct module_file *file, bool *is_hidden);
