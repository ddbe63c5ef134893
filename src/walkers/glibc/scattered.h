/* walkers/glibc/scattered.h: finds the heaps that a main arena took from mmap. It does that when
 * brk fails, as it always does in a library from dlmopen, and keeps no list of them. */
#pragma once
#include "walkers/glibc/survey.h"

/* It searches all that is not yet taken, so call it last. */
void glibc_scattered_find(struct glibc_survey *survey);
