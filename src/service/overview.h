/* service/overview.h: all that status, the metrics and the index page tell, read at one time. */
#pragma once
#include "service/service_parts.h"

struct overview {
	struct tracker_listing *listing;
	GArray *running; /* struct cache_entry */
	struct archive_state archive;
};

struct overview *overview_take(const struct service_parts *parts);
void overview_free(struct overview *overview);
DEFINE_AUTO(struct overview, overview_free)

static inline const struct tracked_row *overview_row(const struct overview *overview, guint index)
{
	return &g_array_index(overview->listing->rows, struct tracked_row, index);
}

static inline const struct watch *overview_watch(const struct overview *overview, guint index)
{
	return overview->listing->watches->pdata[index];
}

guint overview_count(const struct overview *overview, guint watch, enum tracked_state state);

/* The row's latest snapshot, or NULL unless it is profiled and has one. */
const struct process_snapshot *overview_profile(const struct overview *overview,
						const struct tracked_row *row);
