#include "engine/control/slowdown.h"

#include "base/clock.h"
#include "base/units.h"
#include "engine/control/page_faults.h"
#include "snapshot/cost.h"

/* A process that wakes for a moment says nothing about its speed. */
#define MIN_CPU_NS (2 * NS_PER_MS)

static bool take_reading(const struct target *target, struct cost_reading *out)
{
	out->probes = ebpf_cost(target->parts->collection.ebpf, target->probed.slot);
	out->time_ns = clock_now_ns();
	return process_cpu_time(target->probed.process, &out->cpu_ns);
}

void slowdown_begin(struct target *target)
{
	take_reading(target, &target->last_reading);
	target->window_start = target->last_reading;
}

/* The other targets that have probes in the file of this one's allocator. */
static unsigned count_bystanders(const GPtrArray *all_targets, const struct target *target)
{
	const struct module *file = image_allocator_in_use(target->image);
	unsigned count = 0;

	if (!file || !target->parts->collection.collector->probes_the_file)
		return 0;
	FOR_EACH_POINTER(const struct target, other, all_targets)
		count += other != target && other->probed.attachments->len &&
			 (other->image->probed.allocator == file ||
			  other->image->probed.libc == file);
	return count;
}

static double probe_ns_between(const struct cost_reading *from, const struct cost_reading *to)
{
	return to->probes.ns - from->probes.ns + to->bystanders_ns - from->bystanders_ns;
}

void slowdown_read(const GPtrArray *all_targets, struct target *target)
{
	struct cost_reading now = target->last_reading;
	bool has_cpu_time = take_reading(target, &now);

	target->image->libc_lead += now.probes.libc_lead - target->last_reading.probes.libc_lead;
	target->last_reading.probes.libc_lead = now.probes.libc_lead;
	if (!has_cpu_time)
		return;

	uint64_t hits = now.probes.hits - target->last_reading.probes.hits;
	if (hits)
		now.bystanders_ns += (double)hits * count_bystanders(all_targets, target) *
				     target->parts->collection.ebpf->calibration.bystander_ns;
	target->image->probe_ns += probe_ns_between(&target->last_reading, &now);
	target->image->cpu_ns += now.cpu_ns - target->last_reading.cpu_ns;
	target->image->cost_read_ns = now.time_ns;
	target->last_reading = now;
}

/* NULL where only exact mode gives what was asked for. */
static const char *cheaper_way(const struct engine_options *options, bool is_due_to_mappings)
{
	if (is_due_to_mappings)
		return "those calls cost the same in every mode";
	if (options->coverage.collection == COLLECTED_BY_GATE)
		return coverage_is_paced(&options->coverage) ? "--sample-bytes 4M is cheaper"
							     : "a larger --sample-bytes is cheaper";
	if (coverage_is_sampled(&options->coverage))
		return "sampling does not save the trap on each call, but --inject does";
	return options->leaks || options->log ? NULL : "--inject is far cheaper";
}

static char *describe(struct cost window, uint64_t calls, bool is_due_to_mappings)
{
	return g_strdup_printf(
		"the probes take %s of a core at %s %s a second, an estimated slowdown of %.0f%%",
		units_percent(cost_cores(window)).text,
		units_count((int64_t)((double)calls * NS_PER_S / (double)window.elapsed_ns)).text,
		is_due_to_mappings ? "calls that map or unmap memory" : "allocator calls",
		100 * cost_slowdown(window));
}

static void tell_of_detach(struct target *target, const char *cost, const char *cheaper)
{
	const struct engine_options *options = target->parts->options;
	double percent = 100 * options->budget;
	g_autofree char *reason =
		options->budget_is_default
			? g_strdup_printf("%s, above the default budget of %g%%; %s, and "
					  "--budget none keeps the probes at any cost",
					  cost, percent,
					  cheaper ?: "--inject is far cheaper but only samples")
			: g_strdup_printf("%s, above the budget of %g%%", cost, percent);

	if (engine_options_look_alone(options))
		probed_notice(&target->probed,
			      "is no longer probed: %s. heapwatch goes on looking at its memory, "
			      "which does not slow it down",
			      reason);
	else
		probed_notice(&target->probed, "is being detached: %s", reason);
	PROBED_WARN(&target->probed, WARNING_OVER_BUDGET, .names = { reason });
}

static void tell_of_slowdown(const struct target *target, const char *cost, const char *cheaper)
{
	probed_notice(&target->probed, "is slowed down: %s; %s%s--budget sets a limit", cost,
		      cheaper ?: "", cheaper ? ", and " : "");
}

/* Whether the calls alone are within the budget. */
static bool is_due_to_faults(const struct target *target, struct cost window, double fault_ns)
{
	window.probe_ns -= fault_ns;
	return target->faults.events && !cost_exceeds(cost_slowdown(window), cost_cores(window),
						      target->parts->options->budget);
}

bool slowdown_judge(struct target *target)
{
	const struct cost_reading from = target->window_start;
	const struct cost_reading to = target->last_reading;
	struct cost window = { probe_ns_between(&from, &to), to.cpu_ns - from.cpu_ns,
			       to.time_ns - from.time_ns };
	if (window.cpu_ns < MIN_CPU_NS)
		return true;
	target->window_start = to;

	bool is_over = cost_stays_above(window, target->parts->options->budget,
					&target->windows_over_budget);
	bool is_slow = cost_stays_above(window, COST_HIGH_SLOWDOWN, &target->slow_windows);
	if (is_over &&
	    is_due_to_faults(target, window, to.probes.fault_ns - from.probes.fault_ns)) {
		page_faults_give_up(target);
		target->windows_over_budget = target->slow_windows = 0;
		return true;
	}
	if (!is_over && (!is_slow || target->told_of_slowdown))
		return true;

	uint64_t calls = to.probes.calls - from.probes.calls;
	uint64_t mapping_calls = to.probes.mapping_calls - from.probes.mapping_calls;
	bool is_due_to_mappings = mapping_calls > calls;
	g_autofree char *cost = describe(window, MAX(calls, mapping_calls), is_due_to_mappings);
	const char *cheaper = cheaper_way(target->parts->options, is_due_to_mappings);
	if (is_over)
		tell_of_detach(target, cost, cheaper);
	else
		tell_of_slowdown(target, cost, cheaper);
	target->told_of_slowdown = true;
	return !is_over;
}
