/* report/views/collected_heaps.h: pages that belong to a garbage collector's own heap. */
#pragma once
#include "report/views/causes.h"

/* Whether a collector made the mapping, and first touches account for its growth. Its stack says
 * only that the heap was full, so those are the better lead. */
bool yields_to_touches(const struct process_snapshot *process, struct labeler *labeler,
		       const struct mapping_stats *mapping, int64_t memory_bytes_per_hour);

/* What to do about a cause in such a heap, as a clause; NULL if it is in none. */
const char *collected_heap_advice(struct labeler *labeler, const struct cause *cause);
