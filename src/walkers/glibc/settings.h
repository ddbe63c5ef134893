/* walkers/glibc/settings.h: finds and reads struct malloc_par. */
#pragma once
#include "walkers/glibc/survey.h"

/* Searches the data near a main arena. Gives defaults if they are not there. */
struct glibc_settings glibc_settings_find(const struct glibc_survey *survey,
					  const struct glibc_arena *arena);
