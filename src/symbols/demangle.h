/* symbols/demangle.h: from a symbol to the name that its source has. */
#pragma once
#include <stdbool.h>

#define MAX_NAME_BYTES 4096

/* Whether it begins as a C++ or Rust symbol does. */
bool is_mangled(const char *symbol);

/* Drops any @VERSION and the suffixes of compiler-made copies (.cold, .isra.0), and demangles.
 * A longer name than MAX_NAME_BYTES is cut. NULL for a mangled name that cannot be decoded.
 * Release it with g_free. Takes over SIGVTALRM. */
char *demangle(const char *symbol);
