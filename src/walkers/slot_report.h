/* walkers/slot_report.h: an extent heap as areas and pieces. */
#pragma once
#include "walkers/extents.h"

/* Takes a sorted table, to which the caches have been added. */
void slot_report(struct extent_heap *heap, struct heap_sink *sink, uint32_t arena);
