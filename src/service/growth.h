/* service/growth.h: how far a figure has risen within a window of time, in constant space. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#define GROWTH_SLICES 16

/* Zero it to start. */
struct recent_lows {
	struct growth_low {
		uint64_t time_ns; /* 0 if the slice has no reading */
		uint64_t bytes;
	} lows[GROWTH_SLICES + 1];
};

/* Adds a reading, and returns its rise over the lowest within the window. Only the lowest of each
 * slice is kept, so a rise may be understated by one slice's worth, and is never overstated. */
uint64_t recent_lows_add(struct recent_lows *recent, uint64_t window_ns, uint64_t time_ns,
			 uint64_t bytes);

/* The rise of a process's anonymous and shared memory, and how much of that is in use, as opposed
 * to free but kept by its allocator. Zero it to start. */
struct rise {
	struct recent_lows anon;
	struct recent_lows used;
	uint64_t anon_bytes; /* at the latest reading */
	uint64_t bytes;	     /* the rise by then */
	uint64_t free_bytes; /* at the latest look */
	bool has_look;
};

void rise_add_reading(struct rise *rise, uint64_t window_ns, uint64_t time_ns, uint64_t anon_bytes);

/* A reading with a look. Returns the rise of the memory in use. Whatever rose before the first look
 * counts as in use, unless there is less than that in use altogether. */
uint64_t rise_add_look(struct rise *rise, uint64_t window_ns, uint64_t time_ns, uint64_t anon_bytes,
		       uint64_t free_bytes);

/* Whether the rise would not have met a rule of `rule_bytes` but for free memory, and is mostly
 * that. If so, anonymous memory has to rise anew, while that in use goes on counting. */
bool rise_excuse(struct rise *rise, uint64_t used_rise_bytes, uint64_t rule_bytes);
