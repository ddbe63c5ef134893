#include "service/service_parts.h"

#include <errno.h>

int service_parts_snapshot(const struct service_parts *parts, const struct query *query,
			   struct error *err, struct snapshot **out)
{
	if (query->watch && !tracker_has_watch(parts->tracker, query->watch))
		return error_set(err, -ENOENT, "there is no [watch %s]; see heapwatch status",
				 query->watch);

	struct query with_ended = { query->watch, query->pid, true };
	AUTO(snapshot_unref)
	struct snapshot *snapshot = snapshot_cache_collect(parts->cache, query);
	if (query->pid && !snapshot->processes->len) {
		snapshot_unref(snapshot);
		snapshot = snapshot_cache_collect(parts->cache, &with_ended);
	}
	if (query->pid && !snapshot->processes->len)
		return error_set(err, -ESRCH,
				 "the service has no profile of process %u; see heapwatch status",
				 query->pid);
	*out = MOVE(snapshot);
	return 0;
}
