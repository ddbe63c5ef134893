/* look/look_warnings.h: where a look falls short. */
#pragma once
#include "look/inspection.h"

/* Once the look has its figures. */
void look_warnings_add(const struct inspection *inspection, struct inspection_end end,
		       struct look *look);

bool look_has_unreachable(const struct look *look);
