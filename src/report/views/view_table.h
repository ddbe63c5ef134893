/* report/views/view_table.h: every view, for the text report and the full screen alike. */
#pragma once
#include "report/views/listing.h"

struct view_spec {
	const char *name;
	const char *short_name; /* for a narrow screen, or NULL */
	char key;		/* in --top */
	const struct listing_view *view;
};

extern const struct view_spec view_table[VIEW_COUNT];

const char *view_name(enum view view); /* NULL past the last */
int view_by_name(const char *name, struct error *err, enum view *out);

/* listing_new, for the view that the request's options name. */
struct listing *listing_open(const struct snapshot *snapshot,
			     const struct listing_request *request);
