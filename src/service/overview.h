/* service/overview.h: all that status, the metrics and the index page tell, read at one time. */
#pragma once
#include "service/plain_answer.h"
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

/* Of a row of the overview: from its profile, or else from what is known without one. */
int64_t row_anon_bytes(const struct tracked_row *row);
struct resident row_resident(const struct tracked_row *row);
struct plain_answer *row_answer(const struct tracked_row *row); /* the caller's, or NULL */
