/* walkers/mimalloc/segments.h: the heap of mimalloc 2, which is made of aligned segments. */
#pragma once
#include "walkers/mimalloc/instance.h"

/* False, with nothing told to the sink, unless this copy has segments of a known layout. */
bool segments_walk(struct memory_view *memory, const struct main_heap *main_heap,
		   struct heap_sink *sink, uint32_t number);
