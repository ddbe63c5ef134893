/* report/views/collected_heaps.h: pages that belong to a garbage collector's own heap, or to
 * Python's arenas of small objects. */
#pragma once
#include "report/text/labels.h"

/* Whether the mapping is of such a heap, and first touches account for its growth. Its stack says
 * only that the heap was full, so those are the better lead. */
bool yields_to_touches(const struct process_snapshot *process, struct labeler *labeler,
		       const struct mapping_stats *mapping, int64_t memory_bytes_per_hour);

/* "V8's collected heap", or NULL if the stack maps no such heap. */
const char *collected_heap_mapped_by(struct labeler *labeler, uint32_t node);

/* What to do about a stack that maps or first touches such a heap, as a clause; else NULL. */
const char *advice_on_mapping(struct labeler *labeler, uint32_t node);
const char *advice_on_touch(const struct process_snapshot *process, struct labeler *labeler,
			    uint32_t node);

struct collected_heap {
	const char *name;
	const char *advice; /* as a clause */
};

/* The heap whose new pages are over half of a rise at that rate, or NULL. A collector maps and
 * touches pages through many stacks, and too unevenly for a verdict on any one of them. */
const struct collected_heap *collected_heap_behind(const struct process_snapshot *process,
						   struct labeler *labeler, int64_t bytes_per_hour);
