/* service/service_parts.h: what clients are answered from. Any thread may use it. */
#pragma once
#include "service/replies.h"
#include "service/tracker.h"

struct service_parts {
	struct snapshot_cache *cache;
	struct archive *archive;
	struct tracker *tracker;
	struct replies *replies;
};

/* From the cache. It is an error to name a watch or a process that is not there, but a snapshot
 * may be empty. A process that is named and no longer runs is given as it ended, and one that
 * has no probes is given with its latest look. */
int service_parts_snapshot(const struct service_parts *parts, const struct query *query,
			   struct error *err, struct snapshot **out);
