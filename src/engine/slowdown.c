#include "engine/slowdown.h"

#include <math.h>

#include "base/clock.h"
#include "base/units.h"

/* Closer to 1, the error of the estimate decides the result. */
#define MAX_SHARE 0.99

#define WORTH_A_NOTICE 0.25
#define WINDOWS_TO_DETACH 3

/* A process that wakes for a moment says nothing about its speed. */
#define MIN_CPU_NS (2 * NS_PER_MS)

double slowdown_of(double probe_ns, uint64_t cpu_ns)
{
	if (!cpu_ns)
		return NAN;
	double share = fmin(probe_ns / (double)cpu_ns, MAX_SHARE);
	return share / (1 - share);
}

static bool take_reading(const struct target *target, struct cost_reading *out)
{
	out->probes = capture_cost(target->engine->capture, target->slot);
	out->time_ns = clock_now_ns();
	return process_cpu_time(target->process, &out->cpu_ns);
}

void slowdown_begin(struct target *target)
{
	take_reading(target, &target->last_reading);
	target->window_start = target->last_reading;
}

void slowdown_read(struct target *target)
{
	struct cost_reading now;
	bool has_cpu_time = take_reading(target, &now);

	target->image->libc_lead += now.probes.libc_lead - target->last_reading.probes.libc_lead;
	target->last_reading.probes.libc_lead = now.probes.libc_lead;
	if (!has_cpu_time)
		return;
	target->image->probe_ns += now.probes.ns - target->last_reading.probes.ns;
	target->image->cpu_ns += now.cpu_ns - target->last_reading.cpu_ns;
	target->last_reading = now;
}

static void tell(const struct target *target, double slowdown, double calls_per_s)
{
	static const char *const remedies[] = {
		[MODE_EXACT] =
			"--inject is far cheaper, --sample-bytes 512K a little, -d keeps it short",
		[MODE_SAMPLED] = "sampling does not save the trap on each call, but --inject does",
		[MODE_INJECT] = "a larger --sample-bytes is cheaper",
	};
	const char *cheaper = remedies[target->engine->options->coverage.mode];

	target_notice(
		target,
		"has an estimated slowdown of %.0f%%, at %s allocator calls a second; %s, and "
		"--budget sets a limit",
		100 * slowdown, units_count((int64_t)calls_per_s).text, cheaper);
}

bool slowdown_judge(struct target *target)
{
	const struct cost_reading from = target->window_start;
	const struct cost_reading to = target->last_reading;
	if (to.cpu_ns - from.cpu_ns < MIN_CPU_NS)
		return true;
	target->window_start = to;

	double slowdown = slowdown_of(to.probes.ns - from.probes.ns, to.cpu_ns - from.cpu_ns);
	if (slowdown > WORTH_A_NOTICE && !target->told_of_slowdown) {
		target->told_of_slowdown = true;
		tell(target, slowdown,
		     (double)(to.probes.calls - from.probes.calls) * NS_PER_S /
			     (double)(to.time_ns - from.time_ns));
	}

	double budget = target->engine->options->budget;
	target->windows_over_budget =
		budget && slowdown > budget ? target->windows_over_budget + 1 : 0;
	if (target->windows_over_budget < WINDOWS_TO_DETACH)
		return true;

	g_autofree char *reason =
		g_strdup_printf("its estimated slowdown, %.0f%%, stayed above the budget of %g%%",
				100 * slowdown, 100 * budget);
	target_notice(target, "is being detached: %s", reason);
	target_warn(target, "heapwatch detached early: %s.", reason);
	return false;
}
