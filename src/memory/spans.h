/* memory/spans.h: arrays of ranges of addresses. An element is any struct that begins with its
 * start and its end, as struct span and struct map_entry do. */
#pragma once
#include <glib.h>

#include "base/span.h"

int spans_compare(const void *left, const void *right); /* by start */

/* In a sorted array with no overlaps, the element that has this address, or NULL. */
const void *spans_find(const GArray *spans, uint64_t address);
