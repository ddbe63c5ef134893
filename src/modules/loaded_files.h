/* modules/loaded_files.h: the programs and libraries in a memory view, with their variables and
 * constants. It reads files, so not during a stop. For one thread at a time. */
#pragma once
#include "memory/memory_view.h"
#include "symbols/elf_file.h"
#include "symbols/symbol_table.h"

struct loaded_file {
	struct span span; /* with its zeroed variables, unless it is missing */
	uint64_t bias;	  /* what was added to the file's own addresses */
	struct module_file file;
	struct elf_file *elf; /* NULL if it is missing */

	/* Only for loaded_files.c. */
	struct elf_file *symbol_files[3];
	struct symbol_table *variables;
};

/* struct loaded_file, in address order. It borrows the view's regions and root, and the search. */
GArray *loaded_files_open(const struct memory_view *memory, const struct debug_search *search);

static inline struct loaded_file *loaded_files_find(const GArray *files, uint64_t address)
{
	return (struct loaded_file *)spans_find(files, address);
}

/* The mangled name of the variable that has this address, or NULL. Each variable has one pointer.
 */
const char *loaded_file_variable(struct loaded_file *file, uint64_t address);

/* Bytes of a file's part of the memory: as the process wrote them, or else from the file, since a
 * read of the process would make the page resident. False if it has none there. */
bool loaded_files_read(const GArray *files, const struct memory_view *memory, uint64_t address,
		       void *bytes, size_t count);
