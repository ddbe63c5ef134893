/* profile/trend_window.h: the part of a run that verdicts cover, and a series as a curve of it. */
#pragma once
#include "base/clock.h"
#include "base/span.h"
#include "profile/curve.h"
#include "profile/series.h"

#define MIN_RUN_NS 2000000000ULL
#define MOST_PAUSES 4

/* The latest times for which heapwatch held the process, the newest first. The rest are zeros. */
struct pauses {
	struct span spans[MOST_PAUSES];
};

void pauses_add(struct pauses *pauses, struct span pause);

/* Intervals of every series. */
struct trend_window {
	uint64_t now_ns;
	unsigned before; /* from here to `first` shows how the level usually moves */
	unsigned first;
	unsigned end; /* equal to `first` if it is too early to tell */
	struct pauses pauses;
};

/* The latter half of a run of which what follows `until_ns` is left out. */
struct trend_window window_choose(uint64_t now_ns, uint64_t until_ns);
/* The same, with the pauses left out too. */
struct trend_window window_choose_around(uint64_t now_ns, uint64_t until_ns, struct pauses pauses);
/* The part of it that comes after `time_ns`. */
struct trend_window window_after(struct trend_window window, uint64_t time_ns);

uint64_t window_interval_ns(const struct trend_window *window);
uint64_t window_before_ns(const struct trend_window *window);
uint64_t window_start_ns(const struct trend_window *window);
uint64_t window_end_ns(const struct trend_window *window);
double window_hours(const struct trend_window *window);

/* How long the process had run for by then. */
double window_running_hours(const struct trend_window *window, uint64_t time_ns);

/* A point for the mean of each interval. It has none if it is too early. */
struct curve series_curve(const struct series *series, const struct trend_window *window);
double series_per_hour(const struct series *series, const struct trend_window *window);
