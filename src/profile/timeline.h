/* profile/timeline.h: live bytes and RSS over a run of any length, in a bounded number of points.
 * The run is cut into equal spans, and each keeps its highest point. */
#pragma once
#include "snapshot/snapshot.h"

#define TIMELINE_POINTS 512

struct timeline {
	GArray *points; /* struct timeline_point */
	uint64_t span_ns;
	struct timeline_point high; /* the highest since the last mark */
};

void timeline_init(struct timeline *timeline);
void timeline_destroy(struct timeline *timeline);

static inline void timeline_see(struct timeline *timeline, uint64_t time_ns, int64_t live_bytes)
{
	if (live_bytes > timeline->high.live_bytes) {
		timeline->high.time_ns = time_ns;
		timeline->high.live_bytes = live_bytes;
	}
}

/* Adds this point, or a higher one that was seen since the last. */
void timeline_mark(struct timeline *timeline, struct timeline_point point);

/* Appends the points to `out`, in order of time and ending with `last`. */
void timeline_report(const struct timeline *timeline, struct timeline_point last, GArray *out);
