/* base/compiler_suffix.h: what a compiler appends to the name of a function's part or copy. */
#pragma once
#include <stddef.h>

/* How many of a name's first `length` bytes are left without the suffixes that end them: 1 of
 * "f.isra.0.cold". A name that is only a suffix stays whole. */
size_t length_without_compiler_suffixes(const char *name, size_t length);
