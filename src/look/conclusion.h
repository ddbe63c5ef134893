/* look/conclusion.h: makes a look of what an inspection has read. */
#pragma once
#include "base/error.h"
#include "look/inspection.h"

/* After any stop. It uses up the graph's edges and roots. The look is judged if the process was
 * still and the graph has no doubt. Fails as look_at_running does. */
int inspection_conclude(struct inspection *inspection, struct inspection_end end, struct error *err,
			struct look **out);
