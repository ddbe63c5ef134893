/* runtimes/python/places.h: numbers for the lines of Python that have been on a stack.
 * One line has one number in every process, however often it is compiled. Thread-safe. */
#pragma once
#include "snapshot/contents.h"
#include "symbols/module_file.h"

#define PYTHON_MODULE "[python]"
#define NO_MEMORY_FOR_PYTHON                                                                       \
	"no memory for more Python names, so new frames have none; " RAISE_MEMORY_CAP

struct python_places *python_places_new(struct quota *quota); /* `quota` may be NULL */
void python_places_free(struct python_places *places);	      /* accepts NULL */
DEFINE_AUTO(struct python_places, python_places_free)

/* Copies the names. With no room for them it gives 0, which is a place that has none. */
uint32_t python_places_add(struct python_places *places, const struct symbol *symbol);

/* Valid as long as the table. */
const struct symbol *python_places_get(struct python_places *places, uint32_t number);
