#include "engine/control/page_faults.h"

#include "base/clock.h"
#include "collect/fault_events.h"
#include "engine/shared/page_checks.h"

/* Less than this bends no verdict. */
#define NOTABLE_DROP_BYTES (1 << 20)

static volatile struct hw_faults *state_of(const struct target *target)
{
	return &target->parts->collection.ebpf->faults[target->probed.slot];
}

void page_faults_follow(struct target *target)
{
	struct fault_events *old = MOVE(target->faults.events);
	struct error err;

	target->faults.dropped_bytes = state_of(target)->dropped_bytes;
	if (target->parts->options->no_touches || target->faults.is_given_up)
		return;
	if (fault_events_open(target->parts->collection.ebpf, target->probed.process, &err,
			      &target->faults.events) < 0)
		PROBED_WARN(&target->probed, WARNING_NO_TOUCHES, .names = { err.text });
	target->image->probed.facts->has_touches = target->faults.events;
	fault_events_close(old);
}

void page_faults_give_up(struct target *target)
{
	fault_events_close(MOVE(target->faults.events));
	target->faults.is_given_up = true;
	probed_notice(&target->probed, "faults too often for the budget, so its page faults are no "
				       "longer followed; the other probes stay");
	PROBED_WARN(&target->probed, WARNING_TOUCHES_MISSED, .numbers = { true });
}

void page_faults_report_misses(struct target *target)
{
	uint64_t dropped_bytes = state_of(target)->dropped_bytes;

	if (dropped_bytes - target->faults.dropped_bytes >= NOTABLE_DROP_BYTES) {
		target->faults.dropped_bytes = dropped_bytes;
		PROBED_WARN(&target->probed, WARNING_TOUCHES_MISSED, .numbers = { false });
	} else if (!target->faults.is_given_up) {
		return;
	}

	struct event event = { EVENT_TOUCHES_MISSED, .time_ns = clock_now_ns() };
	drain_post(target->parts->drain,
		   (struct drain_message){ DRAIN_EVENT, target->image->image.id, .event = event });
}

void page_faults_end(struct target *target)
{
	const struct image *image = &target->image->image;
	struct drain_mailbox *drain = target->parts->drain;

	fault_events_close(MOVE(target->faults.events));
	if (target->probed.shared->exit || !target->image->probed.facts->has_touches)
		return;

	GArray *checks =
		drain_ask(drain, (struct drain_message){ DRAIN_LIST_PAGES, .id = image->id })
			.checks;
	if (checks)
		page_checks_answer(drain, image, target->probed.shared, target->probed.process,
				   checks);
}
