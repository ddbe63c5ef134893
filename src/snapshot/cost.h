/* snapshot/cost.h: what the probes cost a process, and the rules of a budget. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* Probes that take less of one core than this are within any budget. A process that hardly runs
 * can spend most of its CPU time in them, and yet nobody would notice. */
#define COST_FLOOR_CORES 0.05
#define COST_HIGH_SLOWDOWN 0.25
#define COST_DEFAULT_BUDGET 1.0

/* Some span of a process's run. */
struct cost {
	double probe_ns;
	uint64_t cpu_ns;
	uint64_t elapsed_ns;
};

/* f / (1 - f), where f is the probes' share of the CPU time. NAN if it has not run. */
double cost_slowdown(struct cost cost);
double cost_cores(struct cost cost); /* NAN if no time has passed */

/* `cores` may be NAN, as in a capture that has only the slowdown. */
static inline bool cost_exceeds(double slowdown, double cores, double limit)
{
	return slowdown > limit && !(cores < COST_FLOOR_CORES);
}

/* Adds a window to `streak`, the number in a row that were above the limit. True once the cost has
 * lasted, and so is no mere burst. A limit of 0 is none. */
bool cost_stays_above(struct cost window, double limit, unsigned *streak);
