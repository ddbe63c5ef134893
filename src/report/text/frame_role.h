/* report/text/frame_role.h: whose code a frame is, in a process that runs scripts. */
#pragma once
#include <stdbool.h>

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
};
