#include "service/metrics.h"

#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "snapshot/figures.h"

/* What was not measured has no sample. */
static double measured(int64_t figure)
{
	return figure == NOT_MEASURED ? NAN : (double)figure;
}

static double dropped_events(const struct process_snapshot *process)
{
	return (double)process_dropped_events(process);
}

static double growth(const struct process_snapshot *process)
{
	int64_t bytes_per_hour = process_growth_bytes_per_hour(process);

	if (!bytes_per_hour && process->trend.verdict == VERDICT_UNKNOWN)
		return NAN;
	return (double)bytes_per_hour / 3600;
}

static double mapped(const struct process_snapshot *process)
{
	return measured(process_mapped_bytes(process));
}

static double time_left(const struct process_snapshot *process)
{
	return measured(process_time_left_ns(process)) / NS_PER_S;
}

static double slowdown(const struct process_snapshot *process)
{
	return process->estimated_slowdown;
}

static double cores(const struct process_snapshot *process)
{
	return process->probe_cores;
}

static double sample_bytes(const struct process_snapshot *process)
{
	return (double)process->coverage.sample_bytes;
}

/* What follows from the figures. Those that are stored have their names in the table of figures. */
struct derived_family {
	const char *name;
	double (*derive)(const struct process_snapshot *process);
	const char *help;
};

static const struct derived_family mapped_family = {
	"mapped_bytes", mapped, "Anonymous mappings that the program made itself."
};

static const struct derived_family derived_families[] = {
	{ "growing_bytes_per_second", growth, "The rise of the stacks that are growing." },
	{ "time_to_limit_seconds", time_left, "Until the cgroup's limit, if growth goes on." },
	{ "slowdown_ratio", slowdown, "The estimated cost of the probes: 0.08 is 8% slower." },
	{ "probe_cores", cores, "The time in the probes since the attach, in cores." },
	{ "sample_bytes", sample_bytes,
	  "The mean sampling interval. Unless it is 0, heap figures are estimates." },
	{ "dropped_events_total", dropped_events, "Events that were lost." },
};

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

static void write_sample(FILE *out, const char *name, const struct cache_entry *entry, double value)
{
	g_autofree char *comm = label_value(entry->process->comm);

	if (!isnan(value))
		fprintf(out, "heapwatch_%s{watch=\"%s\",comm=\"%s\",pid=\"%u\"} %.16g\n", name,
			entry->watch, comm, entry->process->pid, value);
}

static void write_derived(FILE *out, const struct derived_family *family, const GArray *running)
{
	declare(out, family->name, family->help);
	FOR_EACH(const struct cache_entry, entry, running)
		write_sample(out, family->name, entry, family->derive(entry->process));
}

/* The figure's record is at `offset` in a process. */
static void write_figure(FILE *out, const struct figure *figure, size_t offset,
			 const GArray *running)
{
	if (!figure->prometheus[0])
		return;
	declare(out, figure->prometheus[0], figure->prometheus[1]);
	FOR_EACH(const struct cache_entry, entry, running) {
		int64_t value = figure_get(figure, (const char *)entry->process + offset);
		write_sample(out, figure->prometheus[0], entry, measured(value));
	}
}

static void write_figures(FILE *out, const struct figure *list, const GArray *running)
{
	FOR_EACH_FIGURE(figure, list)
		write_figure(out, figure, 0, running);
}

static void write_processes(FILE *out, const GArray *running)
{
	for (unsigned i = 0; usage_figure_shown(i); i++)
		write_figure(out, usage_figure_shown(i), offsetof(struct process_snapshot, totals),
			     running);
	write_figures(out, total_figures, running);
	write_derived(out, &mapped_family, running);
	write_figures(out, memory_figures, running);
	write_figures(out, cgroup_figures, running);
	for (size_t i = 0; i < G_N_ELEMENTS(derived_families); i++)
		write_derived(out, &derived_families[i], running);
	write_figures(out, quality_figures, running);
}

static void write_watches(FILE *out, const struct overview *overview, struct snapshot_cache *cache)
{
	guint watches = overview->listing->watches->len;

	declare(out, "processes", "Processes that a watch matches, by their state.");
	for (guint i = 0; i < watches; i++) {
		for (enum tracked_state state = 0; state < LISTED_STATES; state++)
			fprintf(out, "heapwatch_processes{watch=\"%s\",state=\"%s\"} %u\n",
				overview_watch(overview, i)->name, tracked_state_name(state),
				overview_count(overview, i, state));
	}
	declare(out, "ended_total", "Profiles that have ended, by the reason.");
	for (guint i = 0; i < watches; i++) {
		const char *watch = overview_watch(overview, i)->name;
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
