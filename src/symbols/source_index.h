/* symbols/source_index.h: source positions and inlined calls, from one module's DWARF.
 * Opening reads the first entry of each unit. The rest of a unit waits until it is asked about. */
#pragma once
#include <glib.h>

#include "base/error.h"
#include "symbols/elf_file.h"

struct source_index;

/* Borrows both files. `alt` is the dwz file, or NULL. It claims its memory, and libdw's, on the
 * given terms. An error here or below gives the cause and the remedy. */
int source_index_open(const struct elf_file *elf, const struct elf_file *alt,
		      const struct claim *terms, struct error *err, struct source_index **out);
void source_index_close(struct source_index *index); /* accepts NULL */

/* Appends a `struct symbol` for each inlined call at the address, innermost first, and then one
 * for the function itself; or nothing, if no unit covers it. Their strings go into `strings`.
 * On failure something is missing, and what was appended is still right. */
int source_index_lookup(struct source_index *index, uint64_t address, GStringChunk *strings,
			GArray *symbols, struct error *err);
