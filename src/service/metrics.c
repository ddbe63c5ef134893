#include "service/metrics.h"

#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "report/ranking.h"
#include "snapshot/figures.h"

/* What was not measured has no sample. */
static double measured(int64_t figure)
{
	return figure == NOT_MEASURED ? NAN : (double)figure;
}

static double dropped_events(const struct process_snapshot *process)
{
	const struct quality *quality = &process->quality;
	return (double)(quality->dropped_allocs + quality->dropped_frees +
			quality->dropped_mappings);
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

struct metric_family {
	const char *name;
	size_t offset; /* of an int64_t, unless it is derived */
	double (*derive)(const struct process_snapshot *process);
	const char *help;
};

#define FIGURE(member) offsetof(struct process_snapshot, member), NULL

static const struct metric_family families[] = {
	{ "live_bytes", FIGURE(totals.live_bytes), "Allocated since the attach, and not freed." },
	{ "live_blocks", FIGURE(totals.live_blocks), "The number of such blocks." },
	{ "peak_bytes", FIGURE(totals.peak_bytes), "The most that was live at one time." },
	{ "allocs_total", FIGURE(totals.allocs), "Allocations since the attach." },
	{ "frees_total", FIGURE(totals.frees), "Frees of tracked blocks." },
	{ "allocated_bytes_total", FIGURE(totals.alloc_bytes), "Bytes asked for." },
	{ "mapped_bytes", 0, mapped, "Anonymous mappings that the program made itself." },
	{ "anon_bytes", FIGURE(memory.anon_bytes), "Anonymous memory, resident or swapped." },
	{ "growing_bytes_per_second", 0, growth, "The rise of the stacks that are growing." },
	{ "time_to_limit_seconds", 0, time_left, "Until the cgroup's limit, if growth goes on." },
	{ "slowdown_ratio", 0, slowdown, "The estimated cost of the probes: 0.08 is 8% slower." },
	{ "probe_cores", 0, cores, "The time in the probes since the attach, in cores." },
	{ "sample_bytes", FIGURE(coverage.sample_bytes),
	  "The mean sampling interval. Unless it is 0, heap figures are estimates." },
	{ "dropped_events_total", 0, dropped_events, "Events that were lost." },
	{ "uncertain_bytes", FIGURE(quality.uncertain_bytes),
	  "Blocks whose free may have been lost." },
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

static void write_family(FILE *out, const struct metric_family *family, const GArray *running)
{
	declare(out, family->name, family->help);
	for (guint i = 0; i < running->len; i++) {
		const struct posting *posting = &g_array_index(running, struct posting, i);
		const struct process_snapshot *process = posting->process;
		double value =
			family->derive
				? family->derive(process)
				: measured(G_STRUCT_MEMBER(int64_t, process, family->offset));
		g_autofree char *comm = label_value(process->comm);
		if (!isnan(value))
			fprintf(out, "heapwatch_%s{watch=\"%s\",comm=\"%s\",pid=\"%u\"} %.16g\n",
				family->name, posting->watch, comm, process->pid, value);
	}
}

static void write_watches(FILE *out, const struct overview *overview, struct board *board)
{
	guint watches = overview->listing->watches->len;

	declare(out, "processes", "Processes that a watch matches, by their state.");
	for (guint i = 0; i < watches; i++) {
		for (enum standing standing = 0; standing < LISTED_STANDINGS; standing++)
			fprintf(out, "heapwatch_processes{watch=\"%s\",state=\"%s\"} %u\n",
				overview_watch(overview, i)->name, standing_name(standing),
				overview_count(overview, i, standing));
	}
	declare(out, "ended_total", "Profiles that have ended, by the reason.");
	for (guint i = 0; i < watches; i++) {
		const char *watch = overview_watch(overview, i)->name;
		for (enum end_reason reason = END_EXITED; reason < END_REASONS; reason++)
			fprintf(out, "heapwatch_ended_total{watch=\"%s\",reason=\"%s\"} %ju\n",
				watch, end_reason_name(reason),
				(uintmax_t)board_ended(board, watch, reason));
	}
}

static void write_single(FILE *out, const char *name, uintmax_t value, const char *help)
{
	declare(out, name, help);
	fprintf(out, "heapwatch_%s %ju\n", name, value);
}

void metrics_write(FILE *out, const struct overview *overview, struct board *board)
{
	for (size_t i = 0; i < G_N_ELEMENTS(families); i++)
		write_family(out, &families[i], overview->running);
	write_watches(out, overview, board);
	write_single(out, "disk_bytes", overview->archive.used_bytes, "Captures and reports.");
	write_single(out, "disk_failures_total", overview->archive.failures,
		     "Captures and reports that could not be written.");
}
