/* walkers/mimalloc/mimalloc.h: the walker of mimalloc's heap. Each copy of the allocator in a
 * process counts as an arena. */
#pragma once
#include "walkers/walker.h"

bool mimalloc_walk(struct memory_view *memory, const GArray *claimed, struct heap_sink *sink);
