#include "engine/control/pacer.h"

#include "base/clock.h"
#include "profile/pace.h"

/* A running total. A uprobe traps whether or not it samples, so no interval would save much. */
static double sampling_ns(const struct target *target, struct probe_cost cost)
{
	bool injects = target->probed.parts->coverage->collection == COLLECTED_BY_GATE;
	return injects ? cost.hit_ns : 0;
}

void pacer_begin(struct target *target)
{
	target->pace = PACE_FIRST;
	target->pace_set_ns = clock_now_ns();
	target->sampling_ns =
		sampling_ns(target, ebpf_cost(target->probed.parts->ebpf, target->probed.slot));
	target->probed.shared->pace = PACE_FIRST;
	target->probed.shared->live_samples = 0;
}

void pacer_tick(struct target *target, unsigned target_count)
{
	const struct probed_process *probed = &target->probed;
	const struct collector *collector = probed->parts->collector;
	/* The other half is for what is sampled at the coarsest interval. */
	uint64_t share = target->parts->memory->shares.sampled_blocks / 2 / target_count;
	uint64_t now_ns = clock_now_ns();
	struct pace_period period = {
		.set = target->pace,
		.elapsed_ns = now_ns - target->pace_set_ns,
		.live_samples = MAX(probed->shared->live_samples, 0),
		.room = MIN(share, PACE_MOST_ROOM),
		.cost_ns = sampling_ns(target, target->last_reading.probes) - target->sampling_ns,
	};

	if (!coverage_is_paced(probed->parts->coverage) ||
	    !collector->read_pace(probed, &period.spent, &period.room))
		return;
	target->pace = pace_next(&period);
	target->pace_set_ns = now_ns;
	target->sampling_ns += period.cost_ns;
	if (target->pace.shift != period.spent.shift || target->pace.credit != period.spent.credit)
		collector->set_pace(probed, period.spent, target->pace);
}
