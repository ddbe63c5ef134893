/* runtimes/python/build.h: tells whether a file holds CPython, and which. */
#pragma once
#include "symbols/elf_file.h"

#define PYTHON_OLDEST_MINOR 9
#define PYTHON_NEWEST_MINOR 14

/* Why an interpreter's structures are not read. Captures hold these as numbers. */
enum python_refusal {
	PYTHON_SUPPORTED,
	PYTHON_TOO_OLD,
	PYTHON_TOO_NEW,
	PYTHON_PRERELEASE,
	PYTHON_FREE_THREADED,
	PYTHON_DEBUG_BUILD,
	PYTHON_OTHER_LAYOUT, /* its own table of offsets differs from that of its version */
};

struct python_build {
	int minor; /* of Python 3; 0 if it is too old to tell */
	enum python_refusal refusal;
};

/* False unless the file is the interpreter itself: a libpython, or a program that has it inside. */
bool python_build_of(const struct elf_file *elf, struct python_build *out);

/* The file's own address of a function or variable that it defines, or 0. `size` may be NULL. */
uint64_t python_symbol(const struct elf_file *elf, const char *name, uint64_t *size);
