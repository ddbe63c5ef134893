/* symbols/go_table.h: the table of functions that every Go program keeps for its own runtime, even
 * when it is stripped. It has names, lines, inlined calls and the sizes of frames. */
#pragma once
#include <glib.h>

#include "base/span.h"
#include "symbols/elf_file.h"

/* It borrows the file, and needs no release. */
struct go_table {
	const struct elf_file *elf;
	const struct go_format *format; /* NULL if there is no table that we can read */
	uint64_t text, function_data;	/* the addresses that offsets count from */
	uint64_t function_count;
	struct bytes names, units, files, values, functions;
};

struct go_function {
	const char *name;
	struct span span;
	bool is_outermost;
	bool writes_sp; /* so go_frame_bytes does not hold throughout */
	struct bytes record;
};

bool is_go_module(const struct elf_file *elf); /* accepts NULL */

/* It knows the formats of Go 1.18 to 1.26. Accepts NULL. */
struct go_table go_table_of(const struct elf_file *elf);

/* They come in the order of their addresses. False past the last, and for a damaged one. */
bool go_table_function(const struct go_table *table, uint64_t index, struct go_function *out);
bool go_table_find(const struct go_table *table, uint64_t address, struct go_function *out);

/* What the function has put on the stack by then, or -1 if that is not known. */
int32_t go_frame_bytes(const struct go_table *table, const struct go_function *function,
		       uint64_t address);

/* Appends a `struct symbol` for each inlined call at the address, innermost first, and then one
 * for the function itself; or nothing, if the code is not Go's. Their strings go into `strings`. */
void go_table_lookup(const struct go_table *table, uint64_t address, GStringChunk *strings,
		     GArray *symbols);
