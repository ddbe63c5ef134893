/* walkers/glibc/heaps.h: finds the arenas and their heaps. */
#pragma once
#include "walkers/glibc/survey.h"

/* Finds and numbers all arenas, and takes the heaps that a header or a setting leads to. */
void glibc_heaps_find(struct glibc_survey *survey);
