#include "snapshot/moments.h"

#include "snapshot/snapshot_size.h"

#define MOST_IN_MEMORY 32
#define STACKS_IN_MEMORY 400000
/* A gap at the run's start may be this many times as wide as one at its end, plus one. */
#define RECENT_DENSITY 16

/* The wall clock can be set, so it is used only once the first process has ended. */
static int64_t time_of(const struct snapshot *snapshot, const struct moment *previous)
{
	uint64_t longest_ns = 0;
	for (guint i = 0; i < snapshot->processes->len; i++)
		longest_ns = MAX(longest_ns, snapshot_process(snapshot, i)->duration_ns);
	if (!previous)
		return (int64_t)longest_ns;

	if (snapshot->processes->len > 1 &&
	    snapshot_process(snapshot, 0)->end.reason != END_RUNNING)
		return previous->time_ns + MAX(snapshot->wall_time_ns - previous->wall_time_ns, 0);
	return MAX((int64_t)longest_ns, previous->time_ns);
}

void moments_add(GArray *moments, const struct snapshot *snapshot)
{
	const struct moment *previous = moments->len ? moment_at(moments, moments->len - 1) : NULL;
	struct moment moment = { previous ? previous->id + 1 : 1, snapshot->wall_time_ns,
				 time_of(snapshot, previous), 0 };

	FOR_EACH_POINTER(const struct process_snapshot, process, snapshot->processes) {
		if (coverage_has_calls(&process->coverage))
			moment.live_bytes += process->totals.live_bytes;
	}
	g_array_append_val(moments, moment);
}

size_t moments_fullest(const GArray *moments)
{
	size_t fullest = 0;
	for (size_t i = 1; i < moments->len; i++) {
		if (moment_at(moments, i)->live_bytes >= moment_at(moments, fullest)->live_bytes)
			fullest = i;
	}
	return fullest;
}

static uint64_t distance_ns(const struct moment *moment, uint64_t time_ns)
{
	uint64_t own_ns = moment->time_ns;
	return MAX(own_ns, time_ns) - MIN(own_ns, time_ns);
}

size_t moments_nearest(const GArray *moments, uint64_t time_ns)
{
	size_t nearest = 0;
	for (size_t i = 1; i < moments->len; i++) {
		if (distance_ns(moment_at(moments, i), time_ns) <=
		    distance_ns(moment_at(moments, nearest), time_ns))
			nearest = i;
	}
	return nearest;
}

size_t moments_most_dispensable(const GArray *moments)
{
	size_t fullest = moments_fullest(moments);
	double end_ns = (double)moment_at(moments, moments->len - 1)->time_ns;
	size_t chosen = 0;
	double least = 0;

	for (size_t i = 1; i + 1 < moments->len; i++) {
		double gap_ns = (double)moment_at(moments, i + 1)->time_ns -
				(double)moment_at(moments, i - 1)->time_ns;
		double age_ns = end_ns - (double)moment_at(moments, i)->time_ns;
		double loss = gap_ns / (1 + age_ns + end_ns / RECENT_DENSITY);
		if (i != fullest && (!chosen || loss < least)) {
			chosen = i;
			least = loss;
		}
	}
	return chosen;
}

size_t moments_affordable(const struct snapshot *snapshot, uint64_t max_memory_bytes)
{
	uint64_t stacks = 1;
	uint64_t bytes = 1;

	for (guint i = 0; i < snapshot->processes->len; i++) {
		stacks += snapshot_process(snapshot, i)->stacks->len;
		bytes += process_snapshot_bytes(snapshot_process(snapshot, i));
	}
	uint64_t count = MIN(STACKS_IN_MEMORY / stacks, max_memory_bytes / 4 / bytes);
	return CLAMP(count, MOMENTS_ALWAYS_KEPT + 1, MOST_IN_MEMORY);
}
