#include "service/growth.h"

#include <glib.h>

uint64_t recent_lows_add(struct recent_lows *recent, uint64_t window_ns, uint64_t time_ns,
			 uint64_t bytes)
{
	uint64_t slice_ns = window_ns / GROWTH_SLICES;
	uint64_t slice = time_ns / slice_ns;
	struct growth_low *own = &recent->lows[slice % G_N_ELEMENTS(recent->lows)];
	uint64_t lowest = bytes;

	if (!own->time_ns || own->time_ns / slice_ns != slice || bytes <= own->bytes)
		*own = (struct growth_low){ time_ns, bytes };
	for (size_t i = 0; i < G_N_ELEMENTS(recent->lows); i++) {
		const struct growth_low *low = &recent->lows[i];
		if (low->time_ns && time_ns - low->time_ns <= window_ns)
			lowest = MIN(lowest, low->bytes);
	}
	return bytes - lowest;
}

static uint64_t less(uint64_t bytes, uint64_t part_bytes)
{
	return bytes - MIN(part_bytes, bytes);
}

void rise_add_reading(struct rise *rise, uint64_t window_ns, uint64_t time_ns, uint64_t anon_bytes)
{
	rise->anon_bytes = anon_bytes;
	rise->bytes = recent_lows_add(&rise->anon, window_ns, time_ns, anon_bytes);
	if (rise->has_look)
		recent_lows_add(&rise->used, window_ns, time_ns,
				less(anon_bytes, rise->free_bytes));
}

uint64_t rise_add_look(struct rise *rise, uint64_t window_ns, uint64_t time_ns, uint64_t anon_bytes,
		       uint64_t free_bytes)
{
	uint64_t used_bytes = less(anon_bytes, free_bytes);

	rise->anon_bytes = anon_bytes;
	rise->bytes = recent_lows_add(&rise->anon, window_ns, time_ns, anon_bytes);
	if (!rise->has_look)
		recent_lows_add(&rise->used, window_ns, time_ns, less(used_bytes, rise->bytes));
	rise->has_look = true;
	rise->free_bytes = free_bytes;
	return recent_lows_add(&rise->used, window_ns, time_ns, used_bytes);
}

bool rise_excuse(struct rise *rise, uint64_t used_rise_bytes, uint64_t rule_bytes)
{
	if (used_rise_bytes >= MIN(rule_bytes, rise->bytes / 2))
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(rise->anon.lows); i++)
		rise->anon.lows[i].bytes = MAX(rise->anon.lows[i].bytes, rise->anon_bytes);
	return true;
}
