#include "service/service_parts.h"

#include <errno.h>

/* For a process that has no probes now, after any profiles of it that have ended. */
static void add_look(const struct service_parts *parts, const struct query *query,
		     GPtrArray *processes)
{
	bool follows_profile = false;
	AUTO(process_snapshot_unref)
	struct process_snapshot *looked =
		tracker_find_look(parts->tracker, query, &follows_profile);
	if (!looked)
		return;

	struct process_snapshot *last =
		processes->len ? processes->pdata[processes->len - 1] : NULL;
	if (last && follows_profile) {
		processes->pdata[processes->len - 1] = profile_with_later_look(last, looked);
		process_snapshot_unref(last);
	} else {
		g_ptr_array_add(processes, MOVE(looked));
	}
}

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
		add_look(parts, query, snapshot->processes);
	}
	if (query->pid && !snapshot->processes->len)
		return error_set(err, -ESRCH,
				 "the service has no profile of process %u; see heapwatch status",
				 query->pid);
	*out = MOVE(snapshot);
	return 0;
}
