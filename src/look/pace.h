/* look/pace.h: keeps repeated looks to a share of one core. Any threads may share one pace.
 *
 * A low priority is no substitute: a reader that is kept off a busy core holds the lock that the
 * target's mmap needs. */
#pragma once
#include "base/clock.h"
#include "look/look_at.h"

struct look_pace {
	double share;
	_Atomic uint64_t paid_at_ns; /* by then, the looks so far will have been within the share */
};

/* Looks may run a little ahead of the share, so that a few small ones need not wait. */
#define LOOK_PACE_SLACK_NS (10 * NS_PER_S)

bool look_pace_allows(const struct look_pace *pace, uint64_t slack_ns);

/* Brings paid_at_ns forward by up to `most_ns`, and returns by how much. */
uint64_t look_pace_forgive(struct look_pace *pace, uint64_t most_ns);

/* look_at_running, charged to the pace. */
int look_paced(struct look_pace *pace, struct process *process, const struct look_options *options,
	       struct error *err, struct look **out);
