#include "report/text/amounts.h"

#include <math.h>

#include "base/clock.h"
#include "report/look_facts.h"
#include "report/metric.h"
#include "report/text/styled.h"
#include "snapshot/figures.h"

static const struct units_text unmeasured = { "-" };

struct units_text amount_format(const char *fmt, ...)
{
	struct units_text out;
	va_list args;
	va_start(args, fmt);
	g_vsnprintf(out.text, sizeof(out.text), fmt, args);
	va_end(args);
	return out;
}

static struct units_text qualify(const struct process_snapshot *process, int64_t value,
				 struct units_text (*format)(int64_t))
{
	if (value == NOT_MEASURED || is_look_alone(process))
		return unmeasured;
	return amount_format("%s%s%s", process_has_estimates(process) ? "~" : "",
			     process->is_difference && value > 0 ? "+" : "", format(value).text);
}

struct units_text amount_bytes(const struct process_snapshot *process, int64_t bytes)
{
	return qualify(process, bytes, units_size);
}

struct units_text amount_count(const struct process_snapshot *process, int64_t count)
{
	return qualify(process, count, units_count);
}

struct units_text amount_of_metric(const struct process_snapshot *process, enum metric metric,
				   int64_t value)
{
	if (metric == METRIC_GROWTH)
		return value ? amount_rate(value) : unmeasured;
	if (metric_why_unmeasured(metric, process))
		return unmeasured;
	bool is_count = metric_figure(metric)->unit == UNIT_COUNT;
	return qualify(process, value, is_count ? units_count : units_size);
}

struct units_text amount_mapped(const struct process_snapshot *process, int64_t bytes)
{
	return process->is_difference ? amount_change(bytes) : units_size(bytes);
}

struct units_text amount_plain_bytes(int64_t bytes)
{
	return bytes == NOT_MEASURED ? unmeasured : units_size(bytes);
}

struct units_text amount_plain_count(int64_t count)
{
	return count == NOT_MEASURED ? unmeasured : units_count(count);
}

struct units_text amount_change(int64_t bytes)
{
	return amount_format("%s%s", bytes < 0 ? "" : "+", amount_plain_bytes(bytes).text);
}

/* A rate is a fit, so two or three digits are all that it has. */
struct units_text amount_rate(int64_t bytes_per_hour)
{
	if (bytes_per_hour == NOT_MEASURED)
		return unmeasured;

	char *unit;
	struct units_text size = units_size(bytes_per_hour);
	double value = g_ascii_strtod(size.text, &unit);
	return amount_format("%+.*f%s/h", fabs(value) < 10 && unit[1] != 'B', value, unit);
}

struct units_text amount_wait(uint64_t ns)
{
	double seconds = (double)ns / NS_PER_S;

	if (seconds <= 90)
		return amount_format("%.0fs", 5 * ceil(seconds / 5));
	if (seconds <= 90 * 60)
		return amount_format("%.0fm", ceil(seconds / 60));
	return amount_format("%.0fh", ceil(seconds / 3600));
}

struct flow_text amount_flow(const struct process_snapshot *process,
			     const struct stack_stats *stack)
{
	static const struct {
		int64_t per_hour;
		const char *name;
	} periods[] = { { 3600, "a second" }, { 60, "a minute" }, { 1, "an hour" } };
	int64_t in = stack->blocks_in_per_hour, out = stack->blocks_out_per_hour;
	const char *about = process_has_estimates(process) ? "~" : "";
	struct flow_text flow = { "" };
	size_t i = 0;

	if (in <= 0 || out <= 0 || process->is_difference)
		return flow;
	/* The shortest period in which neither rounds to nothing, and a backlog shows. */
	while (periods[i].per_hour > 1 && (MIN(in, out) < 5 * periods[i].per_hour ||
					   (stack->trend.verdict == VERDICT_GROWING && in > out &&
					    in - out < periods[i].per_hour)))
		i++;

	int64_t period = periods[i].per_hour;
	g_snprintf(flow.text, sizeof(flow.text), "%s%s in, %s%s out %s", about,
		   units_count(bounded_sum(in, period / 2) / period).text, about,
		   units_count(bounded_sum(out, period / 2) / period).text, periods[i].name);
	return flow;
}

struct units_text amount_share(int64_t part, int64_t whole)
{
	if (part == NOT_MEASURED || whole == NOT_MEASURED || whole == 0)
		return unmeasured;

	double percent = part ? 100 * (double)part / (double)whole : 0;
	if (percent > 0 && percent < 1)
		return amount_format("<1%%");
	return percent > 99 && percent < 100 ? amount_format(">99%%")
					     : amount_format("%.0f%%", percent);
}

struct units_text amount_trend(struct trend trend)
{
	switch (trend.verdict) {
	case VERDICT_GROWING:
		return amount_format(ALERT "%s" PLAIN, amount_rate(trend.bytes_per_hour).text);
	case VERDICT_UNKNOWN:
		return amount_format(DIM "%s" PLAIN, unmeasured.text);
	case VERDICT_REPLACING:
		return amount_format(CAUTION "%s" PLAIN, verdict_name(trend.verdict));
	default:
		return amount_format("%s", verdict_name(trend.verdict));
	}
}

const char *plural(int64_t count)
{
	return count == 1 ? "" : "s";
}
