/* walkers/glibc/fastbins.h: marks the chunks that are in the arenas' fastbins. */
#pragma once
#include "walkers/glibc/marks.h"

void glibc_fastbins_mark(const struct glibc_survey *survey, struct glibc_marks *marks);
