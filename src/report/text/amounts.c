#include "report/text/amounts.h"

#include <math.h>

#include "report/metric.h"
#include "report/text/styled.h"

static const struct units_text unmeasured = { "-" };

static struct units_text join(const char *before, const char *text, const char *after)
{
	struct units_text out;
	g_snprintf(out.text, sizeof(out.text), "%s%s%s", before, text, after);
	return out;
}

static struct units_text qualify(const struct process_snapshot *process, int64_t value,
				 struct units_text (*format)(int64_t))
{
	if (value == NOT_MEASURED)
		return unmeasured;

	struct units_text text =
		join(process->is_difference && value > 0 ? "+" : "", format(value).text, "");
	return join(coverage_is_sampled(&process->coverage) ? "~" : "", text.text, "");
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
	return (metric_figure(metric)->unit == UNIT_COUNT ? amount_count : amount_bytes)(process,
											 value);
}

struct units_text amount_mapped(const struct process_snapshot *process, int64_t bytes)
{
	return process->is_difference ? amount_change(bytes) : units_size(bytes);
}

struct units_text amount_plain_bytes(int64_t bytes)
{
	return bytes == NOT_MEASURED ? unmeasured : units_size(bytes);
}

struct units_text amount_change(int64_t bytes)
{
	return bytes == NOT_MEASURED ? unmeasured
				     : join(bytes < 0 ? "" : "+", units_size(bytes).text, "");
}

/* A rate is a fit, so two or three digits are all that it has. */
struct units_text amount_rate(int64_t bytes_per_hour)
{
	if (bytes_per_hour == NOT_MEASURED)
		return unmeasured;

	char *unit;
	struct units_text size = units_size(bytes_per_hour), out;
	double value = g_ascii_strtod(size.text, &unit);
	g_snprintf(out.text, sizeof(out.text), "%+.*f%s/h", fabs(value) < 10 && unit[1] != 'B',
		   value, unit);
	return out;
}

struct units_text amount_share(int64_t part, int64_t whole)
{
	if (part == NOT_MEASURED || whole == NOT_MEASURED || whole == 0)
		return unmeasured;

	struct units_text out;
	double percent = part ? 100 * (double)part / (double)whole : 0;
	if (percent > 0 && percent < 1)
		return join("<1%", "", "");
	if (percent > 99 && percent < 100)
		return join(">99%", "", "");
	g_snprintf(out.text, sizeof(out.text), "%.0f%%", percent);
	return out;
}

struct units_text amount_trend(struct trend trend)
{
	switch (trend.verdict) {
	case VERDICT_GROWING:
		return join(ALERT, amount_rate(trend.bytes_per_hour).text, PLAIN);
	case VERDICT_UNKNOWN:
		return join(DIM, unmeasured.text, PLAIN);
	case VERDICT_REPLACING:
		return join(CAUTION, verdict_name(trend.verdict), PLAIN);
	default:
		return join("", verdict_name(trend.verdict), "");
	}
}

const char *plural(int64_t count)
{
	return count == 1 ? "" : "s";
}
