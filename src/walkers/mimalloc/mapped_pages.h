/* walkers/mimalloc/mapped_pages.h: the heap of mimalloc 3, which has a map from each slice of the
 * address space to the record of its page. */
#pragma once
#include "walkers/mimalloc/instance.h"

/* False, with nothing told to the sink, unless this copy has a map and pages of a known layout. */
bool mapped_pages_walk(struct memory_view *memory, const struct main_heap *main_heap,
		       struct heap_sink *sink, uint32_t number);
