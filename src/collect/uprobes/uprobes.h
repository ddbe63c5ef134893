/* collect/uprobes/uprobes.h: the collector that probes the allocator's own functions. */
#pragma once
#include "collect/collector.h"

extern const struct collector uprobes_collector;
