/* walkers/tcmalloc/tcmalloc.h: the walker of tcmalloc's heap. */
#pragma once
#include "walkers/walker.h"

bool tcmalloc_walk(struct memory_view *memory, const GArray *claimed, struct heap_sink *sink);
