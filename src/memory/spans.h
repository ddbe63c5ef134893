/* memory/spans.h: arrays of ranges of addresses. An element is any struct that begins with its
 * start and its end, as struct span and struct map_entry do. */
#pragma once
#include <glib.h>

#include "base/span.h"

int spans_compare(const void *left, const void *right); /* by start */

/* For bsearch, with an address as the key. */
static inline int spans_locate(const void *key, const void *element)
{
	const uint64_t *address = key, *bounds = element;
	return (*address >= bounds[1]) - (*address < bounds[0]);
}

/* In a sorted array with no overlaps, the element that has this address, or NULL. */
const void *spans_find(const GArray *spans, uint64_t address);
