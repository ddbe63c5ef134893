/* report/views/collected_heaps.h: pages that belong to a garbage collector's own heap. */
#pragma once
#include "report/text/labels.h"

/* Whether a collector made the mapping, and first touches account for its growth. Its stack says
 * only that the heap was full, so those are the better lead. */
bool yields_to_touches(const struct process_snapshot *process, struct labeler *labeler,
		       const struct mapping_stats *mapping, int64_t memory_bytes_per_hour);

/* What to do about a stack that maps or first touches such a heap, as a clause; else NULL. */
const char *advice_on_mapping(struct labeler *labeler, uint32_t node);
const char *advice_on_touch(struct labeler *labeler, uint32_t node);
