#include "snapshot/cost.h"

#include <math.h>

/* Closer to 1, the error of the estimate decides the result. */
#define MAX_SHARE 0.99
#define LASTING_WINDOWS 3

double cost_slowdown(struct cost cost)
{
	if (!cost.cpu_ns)
		return NAN;
	double share = fmin(cost.probe_ns / (double)cost.cpu_ns, MAX_SHARE);
	return share / (1 - share);
}

double cost_cores(struct cost cost)
{
	if (!cost.elapsed_ns)
		return NAN;
	return fmin(cost.probe_ns, (double)cost.cpu_ns) / (double)cost.elapsed_ns;
}

bool cost_stays_above(struct cost window, double limit, unsigned *streak)
{
	bool is_above = limit && cost_exceeds(cost_slowdown(window), cost_cores(window), limit);

	*streak = is_above ? *streak + 1 : 0;
	return *streak >= LASTING_WINDOWS;
}
