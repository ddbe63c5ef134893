/* walkers/glibc/tcaches.h: finds each thread's cache, and marks it and the chunks in it.
 *
 * A cached chunk holds a key, but so may a live block whose memory once was one. So only the lists
 * count, and a cache is on no list itself. */
#pragma once
#include "walkers/glibc/marks.h"

void glibc_tcaches_mark(const struct glibc_survey *survey, struct glibc_marks *marks);
