/* engine/control/pacer.h: runs the policy of --sample-bytes auto for each target. */
#pragma once
#include "engine/control/target.h"

/* Before its probes are placed. */
void pacer_begin(struct target *target);

/* After slowdown_read. `target_count` targets share the table of sampled blocks. */
void pacer_tick(struct target *target, unsigned target_count);
