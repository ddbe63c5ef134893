#include "service/service_parts.h"

#include <errno.h>

static bool has_watch(struct tracker *tracker, const char *name)
{
	AUTO(tracker_listing_free) struct tracker_listing *listing = tracker_list(tracker);

	for (guint i = 0; i < listing->watches->len; i++) {
		if (g_ascii_strcasecmp(((struct watch *)listing->watches->pdata[i])->name, name) ==
		    0)
			return true;
	}
	return false;
}

int service_parts_snapshot(const struct service_parts *parts, const struct query *query,
			   struct error *err, struct snapshot **out)
{
	if (query->watch && !has_watch(parts->tracker, query->watch))
		return error_set(err, -ENOENT, "there is no [watch %s]; see heapwatch status",
				 query->watch);

	AUTO(snapshot_unref)
	struct snapshot *snapshot = snapshot_cache_collect(parts->cache, query);
	if (query->pid && !snapshot->processes->len) {
		snapshot_unref(snapshot);
		snapshot = snapshot_cache_collect(
			parts->cache, &(struct query){ query->watch, query->pid, true });
	}
	if (query->pid && !snapshot->processes->len)
		return error_set(err, -ESRCH,
				 "the service has no profile of process %u; see heapwatch status",
				 query->pid);
	*out = MOVE(snapshot);
	return 0;
}
