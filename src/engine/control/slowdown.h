/* engine/control/slowdown.h: reads what the probes cost a target, and holds that to the budget. */
#pragma once
#include "engine/control/target.h"

void slowdown_begin(struct target *target);

/* Adds what has been spent since the last call to the target's image. */
void slowdown_read(const GPtrArray *all_targets, struct target *target);

/* Looks at the time since it last did, and tells the user once if the target is much slower.
 * False when the target has stayed over the budget. */
bool slowdown_judge(struct target *target);
