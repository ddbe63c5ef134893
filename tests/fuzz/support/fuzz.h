/* support/fuzz.h: what each target in tests/fuzz defines, and what it can call. */
#pragma once
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "symbols/module_file.h"

/* Tries one input, which no NUL follows. True if the parser accepted it and made something of it.
 */
bool fuzz_one(const uint8_t *data, size_t size);

/* Calls seed for each input to start from. */
void fuzz_seeds(void);

/* fuzz_one must accept every seed, so a change of format cannot leave a target at the header. */
void seed(const void *data, size_t size);
void seed_text(const char *text);
void seed_file(const char *path);

/* For an input that once did harm, and is now refused. It becomes a seed too. */
void refused(const void *data, size_t size);

/* Takes `size` bytes off the front of the input, with zeros for those that it lacks. */
void take_bytes(const uint8_t **data, size_t *left, void *out, size_t size);
#define TAKE(type, data, left)                                                                     \
	({                                                                                         \
		type taken_;                                                                       \
		take_bytes(&(data), &(left), &taken_, sizeof(taken_));                             \
		taken_;                                                                            \
	})

/* The same text as Notepad saves it: with a byte order mark and CRLF. */
GString *windows_text(const void *text, size_t size);

/* A path in a folder that belongs to this target. */
const char *scratch_path(const char *name);
const char *scratch_write(const char *name, const void *data, size_t size); /* returns the path */

/* A module with these bytes, whose root is the scratch folder. Valid until the next call. */
const struct module_file *scratch_module(const void *data, size_t size);

/* A refusal has its code, and says what is wrong. */
void check_refusal(int rc, const struct error *err);
