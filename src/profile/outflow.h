/* profile/outflow.h: mappings from before the attach that have been unmapped since. */
#pragma once
#include "profile/series.h"
#include "snapshot/contents.h"

/* Those that are alike. Private anonymous memory has so many uses, the allocator's among them, that
 * it is told apart by length too. */
struct outflow {
	enum mapping_kind kind;
	uint64_t min_size_bytes;
	uint64_t max_size_bytes;
	struct series gone; /* bytes so far */
};

/* At the attach only the path tells whether a file is in memory, so all files are alike. */
static inline bool outflow_is_of_kind(const struct outflow *outflow, enum mapping_kind kind)
{
	return MIN(outflow->kind, MAPPING_TMPFS) == MIN(kind, MAPPING_TMPFS);
}
