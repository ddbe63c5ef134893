#include "service/metrics.h"

#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "snapshot/figures.h"

#define LARGEST_ROWS 10
#define MOST_LABEL_CHARACTERS 200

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
		   "Address space that the program mapped itself.");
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

static char *labels_of(const char *watch, const struct process_snapshot *process)
{
	g_autofree char *comm = label_value(process->comm);
	return g_strdup_printf("watch=\"%s\",comm=\"%s\",pid=\"%u\"", watch, comm, process->pid);
}

struct metric_subject {
	char *labels;
	GArray *samples;
	const struct look *look; /* only for the metrics of looks */
};

static void clear_subject(void *data)
{
	struct metric_subject *subject = data;
	g_free(subject->labels);
	g_array_unref(subject->samples);
}

static GArray *subjects_new(void)
{
	GArray *subjects = ARRAY_OF(struct metric_subject);
	g_array_set_clear_func(subjects, clear_subject);
	return subjects;
}

/* The format wants each metric's samples together, and declared even if there are none. */
static void write_samples(FILE *out, const GArray *metrics, const GArray *subjects)
{
	for (guint m = 0; m < metrics->len; m++) {
		declare(out, sample_at(metrics, m)->name, sample_at(metrics, m)->help);
		FOR_EACH(const struct metric_subject, subject, subjects) {
			const struct metric_sample *sample = sample_at(subject->samples, m);
			if (!isnan(sample->value))
				fprintf(out, "heapwatch_%s{%s} %.16g\n", sample->name,
					subject->labels, sample->value);
		}
	}
}

static void write_processes(FILE *out, const GArray *running)
{
	AUTO(process_snapshot_unref) struct process_snapshot *blank = process_snapshot_new();
	g_autoptr(GArray) metrics = samples_of(blank);
	g_autoptr(GArray) subjects = subjects_new();

	FOR_EACH(const struct cache_entry, entry, running) {
		struct metric_subject subject = { labels_of(entry->watch, entry->process),
						  .samples = samples_of(entry->process) };
		g_array_append_val(subjects, subject);
	}
	write_samples(out, metrics, subjects);
}

static GArray *samples_of_look(const struct look *look)
{
	GArray *samples = ARRAY_OF(struct metric_sample);

	add_figures(samples, look_figures, look);
	add_figures(samples, resident_figures, &look->resident);
	add_figures(samples, cgroup_usage_figures, &look->cgroup);
	return samples;
}

/* Names that differ can become the same label, which a scrape would refuse. */
static void write_named(FILE *out, const char *label, const struct metric_subject *subject,
			GHashTable *written, const char *name, int64_t bytes)
{
	g_autofree char *valid = text_printable(name);
	g_autofree char *cut =
		g_utf8_substring(valid, 0, MIN(g_utf8_strlen(valid, -1), MOST_LABEL_CHARACTERS));
	char *value = label_value(cut);

	if (g_hash_table_add(written, value))
		fprintf(out, "heapwatch_%s_bytes{%s,%s=\"%s\"} %jd\n", label, subject->labels,
			label, value, (intmax_t)bytes);
}

static void write_largest(FILE *out, const GArray *subjects)
{
	g_autoptr(GHashTable) written =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	declare(out, "type_bytes", "The blocks of each of the largest types.");
	FOR_EACH(const struct metric_subject, subject, subjects) {
		for (guint i = 0; i < MIN(subject->look->types->len, LARGEST_ROWS); i++) {
			const struct type_stats *type = look_type(subject->look, i);
			write_named(out, "type", subject, written, type->name, type->bytes);
		}
		g_hash_table_remove_all(written);
	}
	declare(out, "holder_bytes", "What each of the largest holders retains.");
	FOR_EACH(const struct metric_subject, subject, subjects) {
		for (guint i = 0; i < MIN(subject->look->holders->len, LARGEST_ROWS); i++) {
			const struct holder_stats *holder = look_holder(subject->look, i);
			write_named(out, "holder", subject, written, holder->name,
				    holder->retained_bytes);
		}
		g_hash_table_remove_all(written);
	}
}

static void write_looks(FILE *out, const GArray *rows)
{
	AUTO(look_unref) struct look *blank = look_new();
	g_autoptr(GArray) metrics = samples_of_look(blank);
	g_autoptr(GArray) subjects = subjects_new();

	FOR_EACH(const struct tracked_row, row, rows) {
		const struct look *look = tracked_row_look(row);
		if (!look)
			continue;
		struct metric_subject subject = { labels_of(row->watch,
							    row->profile ?: row->looked),
						  samples_of_look(look), look };
		g_array_append_val(subjects, subject);
	}
	write_samples(out, metrics, subjects);
	write_largest(out, subjects);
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
	write_looks(out, overview->rows);
	write_watches(out, overview, cache);
	write_single(out, "disk_bytes", overview->archive.used_bytes, "Captures and reports.");
	write_single(out, "disk_failures_total", overview->archive.failures,
		     "Captures and reports that could not be written.");
}
