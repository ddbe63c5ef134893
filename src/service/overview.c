#include "service/overview.h"

struct overview *overview_take(const struct service_parts *parts)
{
	return NEW(struct overview, tracker_list(parts->tracker),
		   snapshot_cache_find(parts->cache, &(struct query){ 0 }),
		   archive_state(parts->archive));
}

void overview_free(struct overview *overview)
{
	tracker_listing_free(overview->listing);
	g_array_unref(overview->running);
	g_free(overview);
}

guint overview_count(const struct overview *overview, guint watch, enum tracked_state state)
{
	guint count = 0;
	for (guint i = 0; i < overview->listing->rows->len; i++) {
		const struct tracked_row *row = overview_row(overview, i);
		count += row->watch == watch && row->state == state;
	}
	return count;
}

const struct process_snapshot *overview_profile(const struct overview *overview,
						const struct tracked_row *row)
{
	for (guint i = 0; row->state == TRACKED_PROFILED && i < overview->running->len; i++) {
		const struct cache_entry *entry =
			&g_array_index(overview->running, struct cache_entry, i);
		if (entry->process->pid == row->pid)
			return entry->process;
	}
	return NULL;
}
