/* engine/slowdown.h: how much slower the probes make a target.
 * With f the share of its CPU time that is spent in them, that is f / (1 - f). */
#pragma once
#include "engine/target.h"

double slowdown_of(double probe_ns, uint64_t cpu_ns); /* NAN if it has not run */

void slowdown_begin(struct target *target);

/* Adds what has been spent since the last call to the target's image. */
void slowdown_read(struct target *target);

/* Looks at the time since it last did, and tells the user once if the target is much slower.
 * False when the target has stayed over the budget. */
bool slowdown_judge(struct target *target);
