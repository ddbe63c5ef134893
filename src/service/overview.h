/* service/overview.h: all that status, the metrics and the index page tell, read at one time. */
#pragma once
#include "service/service_parts.h"

struct overview {
	GPtrArray *watches; /* their names */
	GPtrArray *doubts;  /* sentences on their pids that match nothing */
	GArray *rows;	    /* struct tracked_row */
	GArray *running;    /* struct cache_entry */
	struct archive_state archive;
};

struct overview *overview_take(const struct service_parts *parts);
void overview_free(struct overview *overview);
DEFINE_AUTO(struct overview, overview_free)
