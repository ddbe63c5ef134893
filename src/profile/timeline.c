#include "profile/timeline.h"

#include "base/clock.h"

void timeline_init(struct timeline *timeline)
{
	*timeline = (struct timeline){
		.points = ARRAY_OF(struct timeline_point),
		.span_ns = 50 * NS_PER_MS,
	};
}

void timeline_destroy(struct timeline *timeline)
{
	g_array_unref(timeline->points);
}

static void append(GArray *points, uint64_t span_ns, struct timeline_point point)
{
	if (points->len) {
		struct timeline_point *last =
			&g_array_index(points, struct timeline_point, points->len - 1);
		point.time_ns = MAX(point.time_ns, last->time_ns);
		if (point.time_ns / span_ns == last->time_ns / span_ns) {
			point.rss_bytes = MAX(point.rss_bytes, last->rss_bytes);
			last->rss_bytes = point.rss_bytes;
			if (point.live_bytes > last->live_bytes)
				*last = point;
			return;
		}
	}
	g_array_append_val(points, point);
}

static void widen_spans(struct timeline *timeline)
{
	g_autoptr(GArray) old = timeline->points;

	timeline->points = ARRAY_OF(struct timeline_point);
	timeline->span_ns *= 2;
	FOR_EACH(const struct timeline_point, point, old)
		append(timeline->points, timeline->span_ns, *point);
}

static struct timeline_point highest(const struct timeline *timeline, struct timeline_point point)
{
	if (timeline->high.live_bytes > point.live_bytes) {
		point.time_ns = timeline->high.time_ns;
		point.live_bytes = timeline->high.live_bytes;
	}
	return point;
}

void timeline_mark(struct timeline *timeline, struct timeline_point point)
{
	append(timeline->points, timeline->span_ns, highest(timeline, point));
	timeline->high.live_bytes = 0;
	/* A report adds up to two. */
	while (timeline->points->len > TIMELINE_POINTS - 2)
		widen_spans(timeline);
}

void timeline_report(const struct timeline *timeline, struct timeline_point last, GArray *out)
{
	g_array_append_vals(out, timeline->points->data, timeline->points->len);
	append(out, 1, highest(timeline, last));
	append(out, 1, last);
}
