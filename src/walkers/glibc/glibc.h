/* walkers/glibc/glibc.h: the walker of glibc's heap. */
#pragma once
#include "walkers/walker.h"

bool glibc_walk(struct memory_view *memory, const GArray *claimed, struct heap_sink *sink);
