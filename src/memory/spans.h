/* memory/spans.h: arrays of ranges of addresses. An element is any struct that begins with its
 * start and its end, as struct span and struct map_entry do. */
#pragma once
#include <glib.h>

#include "base/span.h"

int spans_compare(const void *left, const void *right); /* by start */

/* Sorts an array of struct span, and joins those that touch or overlap. */
void spans_join(GArray *spans);

/* For bsearch, with an address as the key. */
static inline int spans_locate(const void *key, const void *element)
{
	const uint64_t *address = key, *bounds = element;
	return (*address >= bounds[1]) - (*address < bounds[0]);
}

/* These take a sorted array with no overlaps. */

/* The index of the first element that ends past the address, or the array's length. */
size_t spans_from(const GArray *spans, uint64_t address);

/* How many bytes of the range the elements have. */
uint64_t spans_overlap(const GArray *spans, struct span range);

uint64_t spans_bytes(const GArray *spans);

/* A new array of struct span, with what the first has and the second does not. */
GArray *spans_subtract(const GArray *spans, const GArray *less);

/* The element that has this address, or NULL. */
const void *spans_find(const GArray *spans, uint64_t address);
