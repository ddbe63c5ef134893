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

int64_t row_anon_bytes(const struct tracked_row *row)
{
	if (row->profile)
		return row->profile->memory.anon_bytes;
	return row->anon_bytes == NOT_MEASURED && row->looked ? row->looked->memory.anon_bytes
							      : row->anon_bytes;
}

struct resident row_resident(const struct tracked_row *row)
{
	const struct look *look = tracked_row_look(row);

	return look ? look->resident
		    : (struct resident){ .heap_in_use_bytes = NOT_MEASURED,
					 .heap_free_bytes = NOT_MEASURED };
}

struct plain_answer *row_answer(const struct tracked_row *row)
{
	const struct process_snapshot *process = row->profile ?: row->looked;
	return process ? plain_answer_new(process) : NULL;
}
