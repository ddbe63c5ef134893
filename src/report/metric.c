#include "report/metric.h"

#include "report/choices.h"

const struct figure *metric_figure(enum metric metric)
{
	if (metric == METRIC_GROWTH)
		return &growth_figure;

	unsigned earlier = metric - (metric > METRIC_GROWTH);
	const struct figure *figure;
	for (unsigned i = 0; (figure = usage_figure_shown(i)); i++) {
		if (figure->sort_key && earlier-- == 0)
			break;
	}
	return figure;
}

const char *metric_name(enum metric metric)
{
	return metric_figure(metric) ? metric_figure(metric)->name : NULL;
}

unsigned metric_count(void)
{
	unsigned count = 0;

	while (metric_figure(count))
		count++;
	return count;
}

int metric_by_name(const char *name, struct error *err, enum metric *out)
{
	return choices_find(metric_name, "metric", name, err, out);
}

const char *metric_why_unmeasured(enum metric metric, const struct process_snapshot *process)
{
	const struct figure *figure = metric_figure(metric);

	if (metric == METRIC_GROWTH || figure_get(figure, &process->totals) != NOT_MEASURED)
		return NULL;
	return figure->if_unmeasured ?: "This run did not measure that figure.";
}
