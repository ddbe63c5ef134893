/* runtimes/python/interpreter.h: what a stack needs to know of a file that holds CPython. */
#pragma once
#include "base/span.h"
#include "runtimes/python/build.h"

struct python_interpreter {
	struct python_build build;
	bool is_alone; /* the file is not some larger program's too */
	/* It serves the whole process. Python's private copy of mimalloc is no use to probe. */
	bool has_malloc;
	/* File offsets of the function that runs bytecode, and of its cold part. */
	struct span loop[2];
};

/* NULL if the file holds none. Release it with g_free. */
struct python_interpreter *python_interpreter_new(const struct module_file *file);

bool python_interpreter_is_loop(const struct python_interpreter *interpreter, uint64_t file_offset);
