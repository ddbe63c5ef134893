#include "profile/series.h"

#include <glib.h>
#include <math.h>

static unsigned first_kept(unsigned open)
{
	return open > SERIES_KEPT ? open - SERIES_KEPT : 0;
}

/* The interval that is still open gets its area so far, over its whole length. */
void series_read(const struct series *series, uint64_t time_ns, double means[SERIES_INTERVALS])
{
	unsigned old_shift = series_shift(series->changed_ns);
	unsigned old_open = series->changed_ns >> old_shift;
	unsigned shift = series_shift(time_ns);
	unsigned doublings = shift - old_shift;
	double unit = ldexp(1, series->exponent - (int)doublings);
	double per_ns = 1 / (double)(1ULL << shift);

	memset(means, 0, SERIES_INTERVALS * sizeof(*means));
	for (uint64_t i = first_kept(old_open); i < old_open; i++)
		means[i >> doublings] += series->means[i % SERIES_KEPT] * unit;
	means[series->changed_ns >> shift] += series->area * per_ns;

	for (uint64_t from = series->changed_ns; from < time_ns;) {
		uint64_t to = MIN(time_ns, ((from >> shift) + 1) << shift);
		means[from >> shift] += (double)series->level * (double)(to - from) * per_ns;
		from = to;
	}
}

static void store(struct series *series, uint64_t time_ns, const double means[SERIES_INTERVALS])
{
	unsigned shift = series_shift(time_ns);
	unsigned open = time_ns >> shift;

	double highest = 1;
	for (unsigned i = first_kept(open); i < open; i++)
		highest = MAX(highest, means[i]);
	series->exponent = (int8_t)(ilogb(highest) - 15);

	double scale = ldexp(1, -series->exponent);
	for (unsigned i = first_kept(open); i < open; i++)
		series->means[i % SERIES_KEPT] =
			(uint16_t)CLAMP(means[i] * scale + 0.5, 0, UINT16_MAX);
	series->area = means[open] * (double)(1ULL << shift);
	series->changed_ns = time_ns;
}

void series_catch_up(struct series *series, uint64_t time_ns)
{
	/* Spares a stack that is new the work. */
	if (series->changed_ns == 0 && series->level == 0) {
		series->changed_ns = time_ns;
		return;
	}

	double means[SERIES_INTERVALS];
	series_read(series, time_ns, means);
	store(series, time_ns, means);
}

void series_add(struct series *sum, const struct series *other)
{
	uint64_t time_ns = MAX(sum->changed_ns, other->changed_ns);
	double means[SERIES_INTERVALS];
	double others[SERIES_INTERVALS];

	series_read(sum, time_ns, means);
	series_read(other, time_ns, others);
	for (unsigned i = 0; i < SERIES_INTERVALS; i++)
		means[i] += others[i];
	store(sum, time_ns, means);
	sum->level += other->level;
}
