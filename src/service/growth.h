/* service/growth.h: how far a figure has risen within a window of time, in constant space. */
#pragma once
#include <stdint.h>

#define GROWTH_SLICES 16

/* Zero it to start. */
struct growth {
	struct growth_low {
		uint64_t time_ns; /* 0 if the slice has no reading */
		uint64_t bytes;
	} lows[GROWTH_SLICES + 1];
};

/* Adds a reading, and returns its rise over the lowest within the window. Only the lowest of each
 * slice is kept, so a rise may be understated by one slice's worth, and is never overstated. */
uint64_t growth_add(struct growth *growth, uint64_t window_ns, uint64_t time_ns, uint64_t bytes);
