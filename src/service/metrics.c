#include "service/metrics.h"

#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "snapshot/figures.h"

struct metric_sample {
	const char *name;
	double value; /* NAN is not written */
	const char *help;
};

static double measured(int64_t figure)
{
	return figure == NOT_MEASURED ? NAN : (double)figure;
}

static double growth(const struct process_snapshot *process)
{
	int64_t bytes_per_hour = process_growth_bytes_per_hour(process);

	if (!bytes_per_hour && process->trend.verdict == VERDICT_UNKNOWN)
		return NAN;
	return (double)bytes_per_hour / 3600;
}

static const struct metric_sample *sample_at(const GArray *samples, guint index)
{
	return &g_array_index(samples, struct metric_sample, index);
}

static void add_sample(GArray *samples, const char *name, double value, const char *help)
{
	g_array_append_val(samples, ((struct metric_sample){ name, value, help }));
}

static void add_figure(GArray *samples, const struct figure *figure, const void *record)
{
	if (figure->prometheus[0])
		add_sample(samples, figure->prometheus[0], measured(figure_get(figure, record)),
			   figure->prometheus[1]);
}

static void add_figures(GArray *samples, const struct figure *list, const void *record)
{
	FOR_EACH_FIGURE(figure, list)
		add_figure(samples, figure, record);
}

/* Every process has the same metrics, in the same order. */
static GArray *samples_of(const struct process_snapshot *process)
{
	GArray *samples = ARRAY_OF(struct metric_sample);

	for (unsigned i = 0; usage_figure_shown(i); i++)
		add_figure(samples, usage_figure_shown(i), &process->totals);
	add_figures(samples, total_figures, process);
	add_sample(samples, "mapped_bytes", measured(process_mapped_bytes(process)),
		   "Anonymous mappings that the program made itself.");
	add_figures(samples, memory_figures, process);
	add_figures(samples, cgroup_figures, process);
	add_sample(samples, "growing_bytes_per_second", growth(process),
		   "The rise of the stacks that are growing.");
	add_sample(samples, "time_to_limit_seconds",
		   measured(process_time_left_ns(process)) / NS_PER_S,
		   "Until the cgroup's limit, if growth goes on.");
	add_sample(samples, "slowdown_ratio", process->estimated_slowdown,
		   "The estimated cost of the probes: 0.08 is 8% slower.");
	add_sample(samples, "probe_cores", process->probe_cores,
		   "The time in the probes since the attach, in cores.");
	add_sample(samples, "sample_bytes", (double)process->coverage.sample_bytes,
		   "The mean sampling interval. Unless it is 0, heap figures are estimates.");
	add_sample(samples, "dropped_events_total", (double)process_dropped_events(process),
		   "Events that were lost.");
	add_figures(samples, quality_figures, process);
	return samples;
}

static void declare(FILE *out, const char *name, const char *help)
{
	fprintf(out, "# HELP heapwatch_%1$s %2$s\n# TYPE heapwatch_%1$s %3$s\n", name, help,
		g_str_has_suffix(name, "_total") ? "counter" : "gauge");
}

static char *label_value(const char *untrusted)
{
	g_autofree char *printable = text_printable(untrusted);
	GString *value = g_string_new(printable);

	g_string_replace(value, "\\", "\\\\", 0);
	g_string_replace(value, "\"", "\\\"", 0);
	return g_string_free(value, FALSE);
}

static void write_sample(FILE *out, const struct cache_entry *entry,
			 const struct metric_sample *sample)
{
	g_autofree char *comm = label_value(entry->process->comm);

	if (!isnan(sample->value))
		fprintf(out, "heapwatch_%s{watch=\"%s\",comm=\"%s\",pid=\"%u\"} %.16g\n",
			sample->name, entry->watch, comm, entry->process->pid, sample->value);
}

/* The format wants each metric's samples together, and declared even if there are none. */
static void write_processes(FILE *out, const GArray *running)
{
	AUTO(process_snapshot_unref) struct process_snapshot *blank = process_snapshot_new();
	g_autoptr(GArray) metrics = samples_of(blank);
	g_autoptr(GPtrArray) samples =
		g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);

	FOR_EACH(const struct cache_entry, entry, running)
		g_ptr_array_add(samples, samples_of(entry->process));
	for (guint m = 0; m < metrics->len; m++) {
		declare(out, sample_at(metrics, m)->name, sample_at(metrics, m)->help);
		for (guint p = 0; p < running->len; p++)
			write_sample(out, &g_array_index(running, struct cache_entry, p),
				     sample_at(samples->pdata[p], m));
	}
}

static void write_watches(FILE *out, const struct overview *overview, struct snapshot_cache *cache)
{
	declare(out, "processes", "Processes that a watch matches, by their state.");
	FOR_EACH_POINTER(const char, watch, overview->watches) {
		unsigned counts[LISTED_STATES] = { 0 };
		FOR_EACH(const struct tracked_row, row, overview->rows)
			counts[row->state] += row->watch == watch;
		for (enum tracked_state state = 0; state < LISTED_STATES; state++)
			fprintf(out, "heapwatch_processes{watch=\"%s\",state=\"%s\"} %u\n", watch,
				tracked_state_name(state), counts[state]);
	}
	declare(out, "ended_total", "Profiles that have ended, by the reason.");
	FOR_EACH_POINTER(const char, watch, overview->watches) {
		for (enum end_reason reason = END_EXITED; reason < END_REASONS; reason++)
			fprintf(out, "heapwatch_ended_total{watch=\"%s\",reason=\"%s\"} %ju\n",
				watch, end_reason_name(reason),
				(uintmax_t)snapshot_cache_ended(cache, watch, reason));
	}
}

static void write_single(FILE *out, const char *name, uintmax_t value, const char *help)
{
	declare(out, name, help);
	fprintf(out, "heapwatch_%s %ju\n", name, value);
}

void metrics_write(FILE *out, const struct overview *overview, struct snapshot_cache *cache)
{
	write_processes(out, overview->running);
	write_watches(out, overview, cache);
	write_single(out, "disk_bytes", overview->archive.used_bytes, "Captures and reports.");
	write_single(out, "disk_failures_total", overview->archive.failures,
		     "Captures and reports that could not be written.");
}
