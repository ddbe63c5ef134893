/* profile/exposure.h: how closely a process has been watched under an interval that changes.
 *
 * Its exposure is the number of samples that a leak of one byte a nanosecond would have had so far.
 * Only samples tell of the interval, so the time between two counts at that of the second. */
#pragma once
#include <stdint.h>

/* All zeros before the first sample. */
struct exposure {
	double samples;
	uint64_t time_ns : 59; /* of the latest sample */
	uint64_t shift : 5;
};

static inline double exposure_at(const struct exposure *exposure, uint64_t time_ns)
{
	uint64_t since_ns = time_ns > exposure->time_ns ? time_ns - exposure->time_ns : 0;
	return exposure->samples + (double)since_ns / (double)(1ULL << exposure->shift);
}

static inline void exposure_add_sample(struct exposure *exposure, uint8_t shift, uint64_t time_ns)
{
	exposure->shift = shift;
	exposure->samples = exposure_at(exposure, time_ns);
	if (time_ns > exposure->time_ns)
		exposure->time_ns = time_ns;
}
