/* engine/control/residency.h: how much of a target's own mappings is resident, and what it holds in
 * memfds that it has not mapped. No event tells of either, so they are read again and again, each
 * in about 1% of a core for all targets together. Reading makes no page. */
#pragma once
#include "engine/control/target.h"

/* At each tick. It never waits for the drain. */
void residency_advance(struct target *target, unsigned target_count);

/* For the last figures, before a detach. The first is for the next reading of its memory. */
void residency_read_memfds(struct target *target);
void residency_finish(struct target *target);
