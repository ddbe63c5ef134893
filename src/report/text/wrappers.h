/* report/text/wrappers.h: the frames that say nothing about why a program allocates. */
#pragma once
#include <stdbool.h>

enum wrapper {
	WRAPPER_NONE,
	WRAPPER_ALLOCATOR, /* passes a request on; so does any nameless helper that it calls */
	WRAPPER_LIBRARY,   /* C++'s and Rust's own, which may call back into the program */
	WRAPPER_STARTUP,   /* what runs before main, or before a thread's function */
};

/* `name` is a short_name; `file` may be NULL. */
enum wrapper wrapper_kind(const char *name, const char *file);

/* Whether a path starts in the standard library of C++ or Rust. */
bool is_library_name(const char *name);

/* Whether a file, named without its folder, is the library of C, C++ or Rust. All that is in one
 * is a wrapper: a line of the program that calls fopen says more than the line in fopen. */
bool is_runtime_module(const char *file_name);

/* Whether a name is like that of an event loop or an interpreter, which call unrelated things. */
bool is_dispatcher_name(const char *name);
