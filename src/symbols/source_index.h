/* symbols/source_index.h: source positions and inlined calls, from one module's DWARF.
 * Opening reads the first entry of each unit. The rest of a unit waits until it is asked about. */
#pragma once
#include <glib.h>

#include "symbols/elf_file.h"

struct source_index;

/* Borrows both files. `alt` is the dwz file, or NULL. NULL if there is no readable DWARF. */
struct source_index *source_index_open(const struct elf_file *elf, const struct elf_file *alt);
void source_index_close(struct source_index *index); /* accepts NULL */

/* Appends a `struct symbol` for each inlined call at the address, innermost first, and then one
 * for the function itself; or nothing, if no unit covers it. Their strings go into `strings`. */
void source_index_lookup(struct source_index *index, uint64_t address, GStringChunk *strings,
			 GArray *symbols);
