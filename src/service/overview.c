#include "service/overview.h"

struct overview *overview_take(const struct holdings *holdings)
{
	struct overview *overview = g_new(struct overview, 1);
	*overview = (struct overview){ tracker_list(holdings->tracker),
				       board_find(holdings->board, &(struct query){ 0 }),
				       archive_state(holdings->archive) };
	return overview;
}

void overview_free(struct overview *overview)
{
	tracker_listing_free(overview->listing);
	g_array_unref(overview->running);
	g_free(overview);
}

guint overview_count(const struct overview *overview, guint watch, enum standing standing)
{
	guint count = 0;
	for (guint i = 0; i < overview->listing->rows->len; i++) {
		const struct tracked_row *row = overview_row(overview, i);
		count += row->watch == watch && row->standing == standing;
	}
	return count;
}

const struct process_snapshot *overview_profile(const struct overview *overview,
						const struct tracked_row *row)
{
	for (guint i = 0; row->standing == STANDING_PROFILED && i < overview->running->len; i++) {
		const struct posting *posting =
			&g_array_index(overview->running, struct posting, i);
		if (posting->process->pid == row->pid)
			return posting->process;
	}
	return NULL;
}
