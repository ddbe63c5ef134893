/* symbols/symbol_table.h: from an address to the function or variable that covers it. */
#pragma once
#include "symbols/elf_file.h"

struct symbol_table;

typedef typeof(elf_file_next_function) elf_symbol_reader; /* or elf_file_next_variable */

/* Merges the symbols of one module's files, which it borrows. Any of them may be NULL.
 * If the memory cannot be had on these terms, the answers are the same, but each takes a pass over
 * the files. */
struct symbol_table *symbol_table_new(struct elf_file *const *files, size_t file_count,
				      elf_symbol_reader *next, const struct claim *terms);
void symbol_table_free(struct symbol_table *table); /* accepts NULL */

/* The best known of the symbol's names, still mangled. NULL outside every symbol's size: in a
 * stripped file, the nearest symbol is usually some other function. */
const char *symbol_table_find(const struct symbol_table *table, uint64_t address);
