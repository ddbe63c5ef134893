/* symbols/symbol_list.h: numbers for functions and lines that no file has, such as Python's and a
 * JIT's. Each has one number, however often it is compiled. Thread-safe. */
#pragma once
#include "snapshot/contents.h"
#include "symbols/module_file.h"

#define NO_MEMORY_FOR_NAMES                                                                        \
	"no memory for more names of Python or JIT code, so new frames have "                      \
	"none; " RAISE_MEMORY_CAP

struct symbol_list *symbol_list_new(struct quota *quota); /* `quota` may be NULL */
void symbol_list_free(struct symbol_list *list);	  /* accepts NULL */
DEFINE_AUTO(struct symbol_list, symbol_list_free)

/* Copies the names. With no room for them it gives 0, which is a symbol that has none. */
uint32_t symbol_list_add(struct symbol_list *list, const struct symbol *symbol);

/* Valid as long as the list. */
const struct symbol *symbol_list_get(struct symbol_list *list, uint32_t number);
