/* report/text/frame_role.h: whose code a frame is, in a process that runs scripts. */
#pragma once
#include <glib.h>
#include <stdbool.h>
#include <string.h>

#define JIT_MODULE "[jit]"

/* A stack is led by the innermost frame of the highest that it has. */
enum precedence {
	PRECEDENCE_NATIVE,
	PRECEDENCE_STANDARD, /* the language's own library, and whatever only starts the rest */
	PRECEDENCE_PACKAGE,
	PRECEDENCE_APPLICATION,
};

struct frame_role {
	enum precedence precedence;
	bool is_runtime;     /* the interpreter's own, so it is folded */
	const char *library; /* "numpy" or "libxml2"; NULL for the application. Not printable. */
	bool is_engine;	     /* part of Node.js or the JVM, so its library says nothing */
};

/* The start of `text`, up to any of `ends`. */
static inline const char *library_named_by(GStringChunk *strings, const char *text,
					   const char *ends)
{
	g_autofree char *start = g_strndup(text, strcspn(text, ends));
	return g_string_chunk_insert_const(strings, start);
}
