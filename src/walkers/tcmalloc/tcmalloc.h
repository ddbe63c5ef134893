/* walkers/tcmalloc/tcmalloc.h: the walker of the heap of gperftools. Each copy of the allocator in
 * a process counts as an arena. */
#pragma once
#include "walkers/walker.h"

bool tcmalloc_walk(struct memory_view *memory, const GArray *claimed, struct heap_sink *sink);
