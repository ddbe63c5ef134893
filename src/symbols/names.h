/* symbols/names.h: function, file and line for places in one module.
 * A handle belongs to one thread at a time, and all that share a struct symbol_memory to the same:
 * a lookup may unload the others, so group lookups by module. Debug information that cannot be
 * read, or does not fit, gets a notice. */
#pragma once
#include <stdint.h>

#include "snapshot/snapshot.h"
#include "symbols/module_file.h"

struct names;

/* Never fails: a file that cannot be read names nothing. */
struct names *names_open(const struct module_file *file);
void names_close(struct names *names); /* accepts NULL */
DEFINE_AUTO(struct names, names_close)

/* Unloads as many handles as a lower limit calls for. */
void names_set_memory_limit(struct symbol_memory *memory, uint64_t limit_bytes);

const char *names_build_id(const struct names *names); /* in hex, or NULL */

/* Names the instruction that covers file_offset. The result has no `module`, and what it points
 * to is valid until the next call. */
struct location names_lookup(struct names *names, uint64_t file_offset);

/* Names the variable that lies `distance` past the start of a mapping of file_offset. False if the
 * module has no memory there. *name may be NULL; release it with g_free. */
bool names_lookup_variable(struct names *names, uint64_t file_offset, uint64_t distance,
			   char **name);
