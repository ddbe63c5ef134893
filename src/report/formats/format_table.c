#include "report/formats/format_table.h"

#include <errno.h>

#include "capture/writer.h"
#include "report/formats/folded.h"
#include "report/formats/json.h"
#include "report/formats/massif.h"
#include "report/formats/pprof.h"
#include "report/formats/text.h"
#include "report/html/html.h"
#include "snapshot/figures.h"

static int capture_write(FILE *out, const struct snapshot *snapshot,
			 const struct report_options *options, struct error *err)
{
	return capture_write_stream(out, options->history, snapshot, err);
}

static int refuse_log(FILE *out G_GNUC_UNUSED, const struct snapshot *snapshot G_GNUC_UNUSED,
		      const struct report_options *options G_GNUC_UNUSED, struct error *err)
{
	return error_set(err, -EINVAL,
			 "an event log cannot be made from a snapshot; give -o FILE.syscap when "
			 "recording");
}

static const struct report_format formats[] = {
	{ "text", { ".txt" }, .write = text_report_write },
	{ "json", { ".json" }, .write = json_report_write },
	{ "capture", { ".hw" }, .write = capture_write, .wants_history = true, .is_binary = true },
	{ "pprof", { ".pb.gz", ".pprof" }, .write = pprof_report_write, .is_binary = true },
	{ "folded", { ".folded" }, .write = folded_report_write },
	{ "html", { ".html" }, .write = html_report_write, .wants_history = true },
	{ "sysprof", { ".syscap" }, .write = refuse_log, .is_binary = true },
	{ "massif", { ".massif" }, .write = massif_report_write, .wants_history = true },
};

static const char *const metric_names[] = {
	[METRIC_LIVE] = "live",		  [METRIC_PEAK] = "peak",
	[METRIC_ALLOCS] = "allocs",	  [METRIC_ALLOCATED] = "allocated",
	[METRIC_TEMPORARY] = "temporary", [METRIC_GROWTH] = "growth",
};

static const char *const view_names[] = {
	[VIEW_STACKS] = "stacks",	[VIEW_FUNCTIONS] = "functions",
	[VIEW_TREE] = "tree",		[VIEW_THREADS] = "threads",
	[VIEW_SIZES] = "sizes",		[VIEW_MAPPINGS] = "mappings",
	[VIEW_PROCESSES] = "processes", [VIEW_LEAKS] = "leaks",
};

/* "a, b or c" */
static char *list_choices(const char *const *choices, size_t count)
{
	GString *list = g_string_new(NULL);

	for (size_t i = 0; i < count; i++) {
		if (i)
			g_string_append(list, i + 1 < count ? ", " : " or ");
		g_string_append(list, choices[i]);
	}
	return g_string_free(list, FALSE);
}

/* The name's index, or a negative errno. */
static int choose(const char *name, const char *kind, const char *const *choices, size_t count,
		  struct error *err)
{
	for (size_t i = 0; i < count; i++) {
		if (!g_ascii_strcasecmp(name, choices[i]))
			return (int)i;
	}
	g_autofree char *list = list_choices(choices, count);
	return error_set(err, -EINVAL, "'%s' is not a %s; choose %s", name, kind, list);
}

int report_format_by_name(const char *name, struct error *err, const struct report_format **out)
{
	const char *names[G_N_ELEMENTS(formats)];
	for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
		names[i] = formats[i].name;

	int index = choose(name, "format", names, G_N_ELEMENTS(names), err);
	if (index < 0)
		return index;
	*out = &formats[index];
	return 0;
}

int report_format_by_path(const char *path, struct error *err, const struct report_format **out)
{
	g_autofree char *lower = g_ascii_strdown(path, -1);
	const char *endings[G_N_ELEMENTS(formats) * G_N_ELEMENTS(formats->endings)];
	size_t count = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
		for (size_t e = 0; e < G_N_ELEMENTS(formats->endings); e++) {
			const char *ending = formats[i].endings[e];
			if (!ending)
				break;
			if (g_str_has_suffix(lower, ending)) {
				*out = &formats[i];
				return 0;
			}
			endings[count++] = ending;
		}
	}
	g_autofree char *list = list_choices(endings, count);
	return error_set(err, -EINVAL, "the name '%s' does not tell a format; end it in %s", path,
			 list);
}

int metric_by_name(const char *name, struct error *err, enum metric *out)
{
	int index = choose(name, "metric", metric_names, METRIC_COUNT, err);
	if (index < 0)
		return index;
	*out = index;
	return 0;
}

int view_by_name(const char *name, struct error *err, enum view *out)
{
	int index = choose(name, "view", view_names, VIEW_COUNT, err);
	if (index < 0)
		return index;
	*out = index;
	return 0;
}

const char *metric_name(enum metric metric)
{
	return metric_names[metric];
}

const char *view_name(enum view view)
{
	return view_names[view];
}

GPtrArray *report_moments(const struct snapshot *snapshot, size_t index,
			  const struct report_options *options)
{
	const struct process_snapshot *last = snapshot_process(snapshot, index);
	GPtrArray *moments = g_ptr_array_new();

	for (guint i = 0; options->history && i < options->history->len; i++) {
		const struct process_snapshot *earlier =
			snapshot_counterpart(options->history->pdata[i], snapshot, index);
		if (earlier && earlier->duration_ns < last->duration_ns)
			g_ptr_array_add(moments, (void *)earlier);
	}
	g_ptr_array_add(moments, (void *)last);
	return moments;
}
