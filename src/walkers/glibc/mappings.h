/* walkers/glibc/mappings.h: finds the chunks that have a mapping each. They are on no list, and the
 * kernel merges neighbouring mappings, so it looks for their headers at the starts of pages. */
#pragma once
#include "walkers/glibc/survey.h"

void glibc_mappings_find(struct glibc_survey *survey);
