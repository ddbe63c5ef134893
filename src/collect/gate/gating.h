/* collect/gate/gating.h: the collector of --inject. It leads each allocator to a gate, which
 * samples inside the process and has the only probe. */
#pragma once
#include "collect/collector.h"

extern const struct collector gate_collector;

/* Of these struct code_range, those that hold an allocator, as struct gate_module. */
GArray *gating_modules(const GArray *ranges);
