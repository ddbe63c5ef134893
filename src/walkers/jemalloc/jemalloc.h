/* walkers/jemalloc/jemalloc.h: the walker of jemalloc's heap. */
#pragma once
#include "walkers/walker.h"

bool jemalloc_walk(struct memory_view *memory, const GArray *claimed, struct heap_sink *sink);
