#include "service/overview.h"

struct overview *overview_take(const struct service_parts *parts)
{
	struct overview *overview = g_new(struct overview, 1);

	tracker_list(parts->tracker, &overview->watches, &overview->rows);
	overview->doubts = tracker_explain_pids(parts->tracker);
	overview->running = snapshot_cache_find(parts->cache, &(struct query){ 0 });
	overview->archive = archive_state(parts->archive);
	FOR_EACH(struct tracked_row, row, overview->rows) {
		FOR_EACH(const struct cache_entry, entry, overview->running) {
			if (row->state == TRACKED_PROFILED && entry->process->pid == row->pid)
				row->profile = row->profile ?: entry->process;
		}
	}
	return overview;
}

void overview_free(struct overview *overview)
{
	g_ptr_array_unref(overview->watches);
	g_ptr_array_unref(overview->doubts);
	g_array_unref(overview->rows);
	g_array_unref(overview->running);
	g_free(overview);
}
