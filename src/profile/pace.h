/* profile/pace.h: the policy of --sample-bytes auto. It has no clock and does no I/O. */
#pragma once
#include <stdint.h>

#include "heapwatch/pace.h"

#define PACE_SAMPLES_PER_SECOND 2000
/* So many at this cost take 0.5% of a core. Dearer ones, as of deep stacks, are fewer. */
#define PACE_CHEAP_SAMPLE_NS 2500
#define PACE_MOST_ROOM 32768

/* What has happened since a pace was last set. */
struct pace_period {
	struct hw_pace set;
	struct hw_pace spent; /* what hw_pace_spend has made of it; any value is safe */
	uint64_t elapsed_ns;
	uint64_t live_samples; /* sampled blocks that have not been freed */
	uint64_t room;	       /* with this many of those, the interval is the coarsest */
	double cost_ns; /* of the samples and their frees, to the target; 0 if it is not known */
};

/* What to set it to now. It is meant for about ten calls a second. */
struct hw_pace pace_next(const struct pace_period *period);
