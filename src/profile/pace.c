#include "profile/pace.h"

#include <glib.h>

#include "base/clock.h"

#define MOST_HALVINGS 3

/* A sample that stays takes memory, in heapwatch and in the target. Once a quarter of the room is
 * taken, the interval grows with the heap, and the number of samples only with its logarithm. */
static int64_t finest_shift(uint64_t live_samples, uint64_t room)
{
	if (live_samples >= room)
		return HW_COARSEST_SHIFT;
	uint64_t excess = live_samples - MIN(live_samples, room / 4);
	return HW_FINEST_SHIFT +
	       (int64_t)(excess * (HW_COARSEST_SHIFT - HW_FINEST_SHIFT) / (room - room / 4));
}

/* Each may double the samples, and what was earned must still cover them. It adds none if the
 * blocks are far larger than the interval, so one is also tried whenever credit goes to waste. */
static int64_t halvings(int64_t samples, int64_t earned, int64_t credit)
{
	int64_t count = 0;

	if (credit <= 0)
		return 0;
	while (count < MOST_HALVINGS && samples * (2 << count) < earned)
		count++;
	return MAX(count, credit + earned > HW_FULL_CREDIT);
}

static int64_t credit_earned(const struct pace_period *period, int64_t samples)
{
	double earned =
		(double)MIN(period->elapsed_ns, NS_PER_S) * PACE_SAMPLES_PER_SECOND / NS_PER_S;
	double cheap_ns = (double)samples * PACE_CHEAP_SAMPLE_NS;

	return (int64_t)(samples > 0 && period->cost_ns > cheap_ns
				 ? earned * cheap_ns / period->cost_ns
				 : earned);
}

struct hw_pace pace_next(const struct pace_period *period)
{
	int64_t samples = (int64_t)period->set.credit - period->spent.credit;
	int64_t earned = credit_earned(period, samples);
	/* A debt has been paid for by the doublings that it brought. */
	int64_t credit = CLAMP(period->spent.credit, 0, HW_FULL_CREDIT);
	int64_t shift = (int64_t)MIN(period->spent.shift, HW_COARSEST_SHIFT) -
			halvings(samples, earned, credit);

	return (struct hw_pace){ (__u32)MAX(shift,
					    finest_shift(period->live_samples, period->room)),
				 (__s32)MIN(credit + earned, HW_FULL_CREDIT) };
}
