/* walkers/glibc/chunks.h: goes through each chunk of the heaps and mappings, in address order. */
#pragma once
#include "walkers/glibc/marks.h"
#include "walkers/walker.h"

void glibc_chunks_walk(const struct glibc_survey *survey, struct glibc_marks *marks,
		       struct heap_sink *sink);
