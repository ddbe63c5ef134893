#include "report/look_facts.h"

#include "base/clock.h"
#include "snapshot/figures.h"

#define LEAST_GAIN_BYTES (64 << 10)
#define RECENT_NS (2 * NS_PER_S)

bool all_are_looks_alone(const struct snapshot *snapshot)
{
	FOR_EACH_POINTER(const struct process_snapshot, process, snapshot->processes) {
		if (!is_look_alone(process))
			return false;
	}
	return snapshot->processes->len;
}

int64_t bounded_sum(int64_t a, int64_t b)
{
	int64_t sum;

	if (__builtin_add_overflow(or_zero(a), or_zero(b), &sum) || sum == NOT_MEASURED)
		return a < 0 ? -INT64_MAX : INT64_MAX;
	return sum;
}

int64_t bounded_rest(int64_t whole, int64_t part)
{
	int64_t rest = bounded_sum(whole, -or_zero(part));
	return MAX(rest, 0);
}

double bounded_share(int64_t part, int64_t whole)
{
	return part > 0 && whole > 0 ? MIN((double)part / (double)whole, 1) : 0;
}

int64_t growth_amount(const struct process_snapshot *process, const struct growth *growth)
{
	return process->is_difference ? or_zero(growth->grown_bytes)
				      : MAX(trend_growth(growth->trend), 0);
}

int64_t growth_weight(const struct process_snapshot *process, const struct growth *growth)
{
	int64_t grown_bytes = or_zero(growth->grown_bytes);

	if (process->is_difference)
		return grown_bytes;
	if (growth->trend.verdict == VERDICT_GROWING)
		return MAX(grown_bytes, 1);
	if (growth->trend.verdict != VERDICT_UNKNOWN || grown_bytes < LEAST_GAIN_BYTES)
		return 0;
	return grown_bytes;
}

bool look_is_recent(const struct process_snapshot *process)
{
	const struct look *look = process->look;

	if (!look || look->time_ns >= process->duration_ns)
		return look;

	uint64_t age_ns = process->duration_ns - look->time_ns;
	return age_ns - MIN(age_ns, look->took_ns) <= MIN(RECENT_NS, look->time_ns) ||
	       age_ns <= process->duration_ns / 10;
}

int64_t process_rss_bytes(const struct process_snapshot *process)
{
	if (process->look && (look_is_recent(process) || process->memory.rss_bytes == NOT_MEASURED))
		return process->look->rss_bytes;
	return process->memory.rss_bytes;
}

int64_t look_older_bytes(const struct look *look)
{
	int64_t bytes = 0;

	FOR_EACH(const struct holding, holding, look->holdings) {
		if (holding->older_bytes == NOT_MEASURED)
			return NOT_MEASURED;
		bytes = bounded_sum(bytes, holding->older_bytes);
	}
	return look->holdings->len ? bytes : NOT_MEASURED;
}

int64_t look_growth_bytes_per_hour(const struct process_snapshot *process)
{
	return process->look ? or_zero(trend_growth(process->look->growth.trend)) : 0;
}

int64_t growth_shown_for(const struct process_snapshot *process)
{
	return is_look_alone(process) ? look_growth_bytes_per_hour(process)
				      : process_growth_bytes_per_hour(process);
}
