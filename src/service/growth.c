#include "service/growth.h"

#include <glib.h>

uint64_t growth_add(struct growth *growth, uint64_t window_ns, uint64_t time_ns, uint64_t bytes)
{
	uint64_t slice_ns = window_ns / GROWTH_SLICES;
	uint64_t slice = time_ns / slice_ns;
	struct growth_low *own = &growth->lows[slice % G_N_ELEMENTS(growth->lows)];
	uint64_t lowest = bytes;

	if (!own->time_ns || own->time_ns / slice_ns != slice || bytes <= own->bytes)
		*own = (struct growth_low){ time_ns, bytes };
	for (size_t i = 0; i < G_N_ELEMENTS(growth->lows); i++) {
		const struct growth_low *low = &growth->lows[i];
		if (low->time_ns && time_ns - low->time_ns <= window_ns)
			lowest = MIN(lowest, low->bytes);
	}
	return bytes - lowest;
}
