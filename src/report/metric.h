/* report/metric.h: the figures that stacks can be sorted by. */
#pragma once
#include "report/options.h"
#include "snapshot/figures.h"

G_GNUC_CONST const struct figure *metric_figure(enum metric metric); /* NULL past the last */
const char *metric_name(enum metric metric);			     /* likewise */
unsigned metric_count(void);
int metric_by_name(const char *name, struct error *err, enum metric *out);

/* A sentence, or NULL if the process has the figure. */
const char *metric_why_unmeasured(enum metric metric, const struct process_snapshot *process);

/* All three give 0 for what was not measured. */
static inline int64_t metric_of(enum metric metric, const struct usage *usage,
				int64_t growth_bytes_per_hour)
{
	int64_t value = metric == METRIC_GROWTH ? growth_bytes_per_hour
						: figure_get(metric_figure(metric), usage);
	return value == NOT_MEASURED ? 0 : value;
}

static inline int64_t metric_of_stack(enum metric metric, const struct stack_stats *stack)
{
	return metric_of(metric, &stack->usage, trend_growth(stack->trend));
}

static inline int64_t metric_of_tally(enum metric metric, const struct tally *tally)
{
	return metric_of(metric, &tally->usage, tally->growth_bytes_per_hour);
}
