/* profile/series.h: the history of a level, such as a stack's live bytes, in a fixed space.
 *
 * A run is cut into 16 to 32 equal intervals, whose length doubles as it goes on. A series keeps
 * the level's mean over each, for the last three quarters of the run at least. It catches up when
 * it is next changed or read, so an idle one costs nothing. Times count from the start of the run.
 * All zeros is a series that has always been 0. */
#pragma once
#include <stdint.h>

#define SERIES_INTERVALS 32
#define SERIES_KEPT 24

struct series {
	int64_t level;
	uint64_t changed_ns;
	double area;		     /* byte-nanoseconds from the interval's start to changed_ns */
	uint16_t means[SERIES_KEPT]; /* interval i is at i % SERIES_KEPT, in units of 2^exponent */
	int8_t exponent;
} __attribute__((packed, aligned(4)));

/* At `time_ns`, intervals are 2^this nanoseconds long: 67 ms at first. */
static inline unsigned series_shift(uint64_t time_ns)
{
	return 59 - __builtin_clzll(time_ns | 1ULL << 30);
}

void series_catch_up(struct series *series, uint64_t time_ns);

/* A change stamped before the last one is taken to happen with it. */
static inline void series_change(struct series *series, int64_t delta, uint64_t time_ns)
{
	if (time_ns > series->changed_ns) {
		if ((time_ns ^ series->changed_ns) >> series_shift(time_ns))
			series_catch_up(series, time_ns);
		series->area +=
			(double)series->level * (double)(int64_t)(time_ns - series->changed_ns);
		series->changed_ns = time_ns;
	}
	series->level += delta;
}

void series_add(struct series *sum, const struct series *other);

/* The means of the intervals as they are at `time_ns`, which is not before the last change. */
void series_read(const struct series *series, uint64_t time_ns, double means[SERIES_INTERVALS]);
