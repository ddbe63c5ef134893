#include "profile/trend_window.h"

#include <string.h>

#define MIN_INTERVALS 6

void pauses_add(struct pauses *pauses, struct span pause)
{
	memmove(pauses->spans + 1, pauses->spans, sizeof(pauses->spans) - sizeof(pause));
	pauses->spans[0] = pause;
}

struct trend_window window_choose_around(uint64_t now_ns, uint64_t until_ns, struct pauses pauses)
{
	unsigned shift = series_shift(now_ns), open = now_ns >> shift;
	struct trend_window window = { .now_ns = now_ns, .pauses = pauses };
	struct span last = pauses.spans[0];

	if (last.end && until_ns < last.end + last.start / 4)
		until_ns = MIN(until_ns, last.start);
	if (now_ns >= MIN_RUN_NS) {
		unsigned oldest_kept = MAX(SERIES_INTERVALS / 8, open - MIN(open, SERIES_KEPT));
		window.end = until_ns >> shift;
		window.before = MAX(oldest_kept, (window.end + 3) / 4);
		window.first = MAX(window.before, MIN(window.end / 2, window.end - MIN_INTERVALS));
	}
	return window_after(window, 0);
}

struct trend_window window_choose(uint64_t now_ns, uint64_t until_ns)
{
	return window_choose_around(now_ns, until_ns, (struct pauses){ 0 });
}

struct trend_window window_after(struct trend_window window, uint64_t time_ns)
{
	unsigned next = (time_ns >> series_shift(window.now_ns)) + 1;

	window.before = MAX(window.before, next);
	window.first = MAX(window.first, next);
	if (window.end < window.first + MIN_INTERVALS - 1)
		window.end = window.first;
	return window;
}

uint64_t window_interval_ns(const struct trend_window *window)
{
	return 1ULL << series_shift(window->now_ns);
}

uint64_t window_before_ns(const struct trend_window *window)
{
	return window->before * window_interval_ns(window);
}

uint64_t window_start_ns(const struct trend_window *window)
{
	return window->first * window_interval_ns(window);
}

uint64_t window_end_ns(const struct trend_window *window)
{
	return window->end * window_interval_ns(window);
}

double window_running_hours(const struct trend_window *window, uint64_t time_ns)
{
	uint64_t running_ns = time_ns;

	for (const struct span *pause = window->pauses.spans;
	     pause < window->pauses.spans + MOST_PAUSES; pause++)
		running_ns -= MIN(pause->end, time_ns) - MIN(pause->start, time_ns);
	return (double)running_ns / NS_PER_HOUR;
}

double window_hours(const struct trend_window *window)
{
	return window_running_hours(window, window_end_ns(window)) -
	       window_running_hours(window, window_start_ns(window));
}

struct curve series_curve(const struct series *series, const struct trend_window *window)
{
	/* A change stamped after the window's time may have made the series' intervals longer. */
	uint64_t time_ns = MAX(window->now_ns, series->changed_ns);
	unsigned doublings = series_shift(time_ns) - series_shift(window->now_ns);
	uint64_t interval_ns = window_interval_ns(window);
	double means[SERIES_INTERVALS];
	struct curve curve = { 0 };

	if (window->first == window->end)
		return curve;
	series_read(series, time_ns, means);
	for (uint64_t i = window->before; i < window->end; i++) {
		double start = window_running_hours(window, i * interval_ns);
		double end = window_running_hours(window, (i + 1) * interval_ns);
		if (i == window->first)
			curve.first = curve.count;
		if (end - start > 0.5 * (double)interval_ns / NS_PER_HOUR)
			curve_add(&curve, (start + end) / 2, means[i >> doublings]);
	}
	return curve;
}

double series_per_hour(const struct series *series, const struct trend_window *window)
{
	struct curve curve = series_curve(series, window);
	return curve_slope(&curve, curve.first).per_hour;
}
