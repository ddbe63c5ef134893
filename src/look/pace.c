#include "look/pace.h"

#include <errno.h>
#include <stdatomic.h>

/* For its buffers, its lists of pages and its result. */
#define LEAST_MEMORY_BYTES (2 << 20)

bool look_pace_allows(const struct look_pace *pace, uint64_t slack_ns)
{
	return clock_ns_until(pace->paid_at_ns) <= slack_ns;
}

uint64_t look_pace_forgive(struct look_pace *pace, uint64_t most_ns)
{
	uint64_t owed_ns = clock_ns_until(pace->paid_at_ns);

	pace->paid_at_ns -= MIN(owed_ns, most_ns);
	return MIN(owed_ns, most_ns);
}

static void charge(struct look_pace *pace, uint64_t began_ns, uint64_t cpu_ns)
{
	uint64_t cost_ns = (uint64_t)((double)cpu_ns / pace->share);
	uint64_t paid_at_ns = pace->paid_at_ns;

	while (!atomic_compare_exchange_weak(&pace->paid_at_ns, &paid_at_ns,
					     MAX(paid_at_ns, began_ns) + cost_ns))
		continue;
}

int look_paced(struct look_pace *pace, struct process *process, const struct look_options *options,
	       struct error *err, struct look **out)
{
	if (options->max_memory_bytes < LEAST_MEMORY_BYTES)
		return error_set(err, -ENOBUFS, "it has no memory to spare; " RAISE_MEMORY_CAP);

	uint64_t began_ns = clock_now_ns(), cpu_before_ns = clock_thread_cpu_ns();
	int rc = look_at_running(process, options, err, out);
	charge(pace, began_ns, clock_thread_cpu_ns() - cpu_before_ns);
	return rc;
}
