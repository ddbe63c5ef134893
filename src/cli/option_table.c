#include "cli/option_table.h"

#include <errno.h>

#include "base/clock.h"
#include "base/units.h"
#include "collect/ebpf.h"
#include "heapwatch/sampling.h"
#include "leaks/suppressions.h"
#include "report/choices.h"
#include "report/views/view_table.h"
#include "service/config.h"

#define MIN_MEMORY_BYTES (1 << 20)
#define MIN_INTERVAL_NS (10 * NS_PER_MS)

/* For a parser that writes the field itself. */
#define DEFINE_SETTER(name, parse)                                                                 \
	static int name(const char *text, struct error *err, void *field)                          \
	{                                                                                          \
		return parse(text, err, field);                                                    \
	}

DEFINE_SETTER(set_size, units_parse_size);
DEFINE_SETTER(set_time, units_parse_time);
DEFINE_SETTER(set_metric, metric_by_name);
DEFINE_SETTER(set_view, view_by_name);
DEFINE_SETTER(set_format, report_format_by_name);

static int set_flag(const char *text G_GNUC_UNUSED, struct error *err G_GNUC_UNUSED, void *field)
{
	*(bool *)field = true;
	return 0;
}

static int set_text(const char *text, struct error *err, void *field)
{
	*(const char **)field = text;
	return *text ? 0
		     : error_set(err, -EINVAL, "its argument is empty; give one, or leave it out");
}

static int set_help(const char *text G_GNUC_UNUSED, struct error *err G_GNUC_UNUSED, void *field)
{
	*(enum command *)field = COMMAND_HELP;
	return 0;
}

static int set_version(const char *text G_GNUC_UNUSED, struct error *err G_GNUC_UNUSED, void *field)
{
	*(enum command *)field = COMMAND_VERSION;
	return 0;
}

static int add_pids(const char *text, struct error *err, void *field)
{
	GArray *pids = *(GArray **)field;
	guint before = pids->len;
	/* As pgrep and pidof print them, too. */
	g_auto(GStrv) words = g_strsplit_set(text, ", \t\r\n", -1);

	for (char **word = words; *word; word++) {
		guint64 number;
		if (!**word)
			continue;
		if (!g_ascii_string_to_unsigned(*word, 10, 1, G_MAXINT32, &number, NULL))
			return error_set(err, -EINVAL,
					 "'%s' is not a PID; give a number, or use --name", *word);
		uint32_t pid = number;
		g_array_append_val(pids, pid);
	}
	if (pids->len == before)
		return error_set(err, -EINVAL, "no PID given; give a number, or use --name");
	return 0;
}

static int add_selection(enum selector selector, const char *text, struct error *err, void *field)
{
	if (!*text)
		return error_set(err, -EINVAL, "its argument is empty; say what to watch");
	g_array_append_val(*(GArray **)field, ((struct selection){ selector, text }));
	return 0;
}

static int add_name(const char *text, struct error *err, void *field)
{
	return add_selection(SELECT_NAME, text, err, field);
}

static int add_unit(const char *text, struct error *err, void *field)
{
	return add_selection(SELECT_UNIT, text, err, field);
}

static int add_cgroup(const char *text, struct error *err, void *field)
{
	return add_selection(SELECT_CGROUP, text, err, field);
}

static int set_size_within(const char *text, uint64_t least, uint64_t most, struct error *err,
			   uint64_t *bytes)
{
	int rc = units_parse_size(text, err, bytes);
	if (rc == 0 && *bytes < least)
		return error_set(err, -ERANGE, "'%s' is too small; give at least %s", text,
				 units_size((int64_t)least).text);
	if (rc == 0 && *bytes > most)
		return error_set(err, -ERANGE, "'%s' is too large; give at most %s", text,
				 units_size((int64_t)most).text);
	return rc;
}

static int set_ring_size(const char *text, struct error *err, void *field)
{
	return set_size_within(text, MIN_RING_BYTES, MAX_RING_BYTES, err, field);
}

static int set_max_memory(const char *text, struct error *err, void *field)
{
	return set_size_within(text, MIN_MEMORY_BYTES, INT64_MAX, err, field);
}

static int set_sampling(const char *text, struct error *err, void *field)
{
	g_autofree char *word = g_strstrip(g_strdup(text));
	uint64_t sample_bytes = SAMPLE_BYTES_AUTO;
	struct error cause;

	if (g_ascii_strcasecmp(word, "auto") != 0 &&
	    set_size_within(text, 1, HW_MAX_SAMPLE_BYTES, &cause, &sample_bytes) < 0)
		return error_set(err, cause.code, "%s, or auto", cause.text);
	coverage_set_sampling(field, sample_bytes);
	return 0;
}

static int set_inject(const char *text G_GNUC_UNUSED, struct error *err G_GNUC_UNUSED, void *field)
{
	struct coverage *coverage = field;
	coverage->collection = COLLECTED_BY_GATE;
	if (!coverage_is_sampled(coverage))
		coverage_set_sampling(coverage, SAMPLE_BYTES_AUTO);
	return 0;
}

static int set_when(const char *text, struct error *err, void *field)
{
	struct when *when = field;
	struct error cause;

	when->kind = g_ascii_strcasecmp(text, "peak") == 0 ? WHEN_PEAK : WHEN_TIME;
	if (when->kind == WHEN_TIME && units_parse_time(text, &cause, &when->time_ns) < 0)
		return error_set(err, cause.code, "%s, or 'peak'", cause.text);
	return 0;
}

static int set_base(const char *text, struct error *err, void *field)
{
	if (*(const char **)field)
		return error_set(err, -EINVAL, "given twice; a comparison has one base");
	*(const char **)field = text;
	return 0;
}

static int set_period(const char *text, struct error *err, void *field)
{
	int rc = units_parse_time(text, err, field);
	if (rc == 0 && *(uint64_t *)field < MIN_INTERVAL_NS)
		return error_set(err, -ERANGE, "'%s' is too short; give at least %s", text,
				 units_time(MIN_INTERVAL_NS).text);
	return rc;
}

static int set_budget(const char *text, struct error *err, void *field)
{
	struct engine_options *engine = field;
	engine->budget_is_default = false;
	return units_parse_budget(text, err, &engine->budget);
}

static int set_limit(const char *text, struct error *err, void *field)
{
	guint64 rows;
	if (!g_ascii_string_to_unsigned(text, 10, 0, G_MAXINT32, &rows, NULL))
		return error_set(err, -EINVAL,
				 "'%s' is not a number of rows; give one such as 20, or 0 for all",
				 text);
	*(size_t *)field = rows;
	return 0;
}

static int add_output(const char *text, struct error *err, void *field)
{
	const struct report_format *format;
	if (strcmp(text, "-") == 0 || strcmp(text, "/dev/stdout") == 0)
		return error_set(err, -EINVAL, "to print a report, use -f FORMAT instead");
	g_ptr_array_add(*(GPtrArray **)field, (void *)text);
	return report_format_by_path(text, err, &format);
}

/* Given twice, either may match. */
static int add_pattern(const char *text, struct error *err, void *field)
{
	GRegex **regex = field;
	g_autoptr(GRegex) earlier = *regex;
	g_autofree char *pattern =
		earlier ? g_strdup_printf("%s|%s", g_regex_get_pattern(earlier), text)
			: g_strdup(text);
	g_autoptr(GError) error = NULL;

	*regex = g_regex_new(pattern, G_REGEX_RAW, 0, &error);
	if (!*regex)
		return error_set(
			err, -EINVAL,
			"'%s' is not a regular expression (%s); put \\ before any of ()[]*+?", text,
			error->message);
	return 0;
}

static int set_allocator(const char *text, struct error *err, void *field)
{
	return engine_options_set_allocator(field, text, err);
}

static int set_directory(const char *text, struct error *err, void *field)
{
	*(const char **)field = text;
	if (!g_file_test(text, G_FILE_TEST_IS_DIR))
		return error_set(err, -ENOTDIR, "'%s' is not a directory; check the path", text);
	return 0;
}

static int add_directory(const char *text, struct error *err, void *field)
{
	char ***list = field;
	int rc = set_directory(text, err, &text);
	if (rc < 0)
		return rc;

	guint length = *list ? g_strv_length(*list) : 0;
	*list = g_renew(char *, *list, length + 2);
	(*list)[length] = g_strdup(text);
	(*list)[length + 1] = NULL;
	return 0;
}

static int set_leak_limit(const char *text, struct error *err, void *field)
{
	struct leak_limit *limit = field;
	*limit = (struct leak_limit){ .is_set = true };
	return text ? units_parse_size(text, err, &limit->bytes) : 0;
}

static int add_suppressions(const char *text, struct error *err, void *field)
{
	GPtrArray **patterns = field;
	*patterns = *patterns ?: g_ptr_array_new_with_free_func(g_free);
	return suppressions_load(text, err, *patterns);
}

#define FIELD(member) offsetof(struct options, member)

/* clang-format off */
const struct option_spec option_table[] = {
	{ "What to watch",
	  "pid", 'p', "PID[,PID...]", FOR_VIEWS | FOR_DOCTOR | FOR_INSPECT, add_pids, FIELD(pids),
	  "these running processes" },
	{ NULL, "name", 0, "COMM", FOR_WATCH | FOR_REPORT | FOR_INSPECT, add_name, FIELD(selections),
	  "every process with this name" },
	{ NULL, "unit", 0, "UNIT", FOR_WATCH | FOR_INSPECT, add_unit, FIELD(selections),
	  "every process of this systemd unit" },
	{ NULL, "cgroup", 0, "PATH", FOR_WATCH | FOR_INSPECT, add_cgroup, FIELD(selections),
	  "every process in or below this control group" },
	{ NULL, "follow-forks", 0, NULL, FOR_WATCH, set_flag, FIELD(engine.follow_forks),
	  "their descendants too, running and to come" },
	{ NULL, "merge", 0, NULL, FOR_WATCH | FOR_REPORT | FOR_INSPECT, set_flag, FIELD(engine.merge),
	  "add the processes together, as for a worker pool" },

	{ "How long, and at what cost",
	  "duration", 'd', "TIME", FOR_WATCH | FOR_INSPECT, set_period, FIELD(engine.duration_ns),
	  "detach after TIME (default: at Ctrl-C or the target's end)" },
	{ NULL, "sample-bytes", 0, "SIZE|auto", FOR_WATCH, set_sampling, FIELD(engine.coverage),
	  "estimate from one byte in SIZE; auto samples as finely as is cheap" },
	{ NULL, "inject", 0, NULL, FOR_WATCH, set_inject, FIELD(engine.coverage),
	  "cheapest: sample through a gate written into the target (default SIZE: auto)" },
	{ NULL, "budget", 0, "PERCENT|none", FOR_WATCH, set_budget, FIELD(engine),
	  "detach if the estimated slowdown stays above this (default: 100 when attaching)" },
	{ NULL, "min-size", 0, "SIZE", FOR_WATCH | FOR_REPORT, set_size, FIELD(engine.coverage.min_size_bytes),
	  "track only blocks of at least SIZE" },
	{ NULL, "max-size", 0, "SIZE", FOR_WATCH | FOR_REPORT, set_size, FIELD(engine.coverage.max_size_bytes),
	  "track only blocks of at most SIZE" },
	{ NULL, "ring-size", 0, "SIZE", FOR_WATCH, set_ring_size, FIELD(engine.ring_bytes),
	  "the kernel's buffer for events (default 64M, less under a small cap)" },
	{ NULL, "max-memory", 0, "SIZE", FOR_WATCH | FOR_REPORT | FOR_INSPECT, set_max_memory, FIELD(engine.max_memory_bytes),
	  "cap on heapwatch's own memory (default: half of what it may use)" },

	{ "Reports",
	  "top", 0, NULL, FOR_VIEWS | FOR_INSPECT, set_flag, FIELD(top),
	  "a live, full-screen view; a METRIC and a VIEW may follow" },
	{ NULL, "interval", 'i', "TIME", FOR_WATCH | FOR_SNAPSHOT | FOR_INSPECT, set_period, FIELD(interval_ns),
	  "time between snapshots (default 5s, or 1s with --top)" },
	{ NULL, "limit", 'n', "N", FOR_VIEWS | FOR_INSPECT, set_limit, FIELD(report.limit),
	  "rows in a printed report (default 10; 0 for all)" },
	{ NULL, "sort", 's', "METRIC", FOR_VIEWS | FOR_INSPECT, set_metric, FIELD(report.sort), NULL },
	{ NULL, "view", 0, "VIEW", FOR_VIEWS | FOR_INSPECT, set_view, FIELD(report.view), NULL },
	{ NULL, "format", 'f', "FORMAT", FOR_VIEWS | FOR_STATUS | FOR_INSPECT, set_format, FIELD(format),
	  "of the printed report: text (default), json, html, pprof, folded, massif or capture" },
	{ NULL, "output", 'o', "FILE", FOR_VIEWS | FOR_INSPECT, add_output, FIELD(output_paths),
	  "also write FILE, by its ending (.hw: a capture, .syscap: every event); may be repeated" },
	{ NULL, "quiet", 'q', NULL, FOR_VIEWS | FOR_DAEMON | FOR_INSPECT, set_flag, FIELD(quiet),
	  "print no reports, only notices and errors" },
	{ NULL, "older-than", 0, "TIME", FOR_WATCH | FOR_REPORT, set_time, FIELD(engine.coverage.older_than_ns),
	  "count as live only blocks at least this old" },
	{ NULL, "focus", 0, "REGEX", FOR_VIEWS, add_pattern, FIELD(focus),
	  "keep only stacks with a matching function, file or module" },
	{ NULL, "ignore", 0, "REGEX", FOR_VIEWS, add_pattern, FIELD(ignore),
	  "drop such stacks" },
	{ NULL, "skip-frames", 0, "REGEX", FOR_VIEWS, add_pattern, FIELD(report.skip_frames),
	  "more wrapper functions to fold away in text" },
	{ NULL, "full-stacks", 0, NULL, FOR_VIEWS, set_flag, FIELD(report.full_stacks),
	  "fold none, and show every frame" },

	{ "Leaks",
	  "leaks", 0, NULL, FOR_WATCH | FOR_SNAPSHOT | FOR_INSPECT, set_flag, FIELD(engine.leaks),
	  "at the end, stop the target briefly and find blocks that nothing points to" },
	{ NULL, "fail-on-leak", 0, "[=SIZE]", FOR_VIEWS | FOR_INSPECT, set_leak_limit, FIELD(leak_limit),
	  "the same, and exit with 23 if more than SIZE leaked (default 0)" },
	{ NULL, "suppressions", 0, "FILE", FOR_WATCH, add_suppressions, FIELD(engine.suppressions),
	  "leaks to excuse, as leak:PATTERN lines; may be repeated" },

	{ "The whole heap",
	  "no-inspect", 0, NULL, FOR_WATCH, set_flag, FIELD(engine.no_look),
	  "do not look at the memory that was there before the attach" },
	{ NULL, "no-touches", 0, NULL, FOR_WATCH, set_flag, FIELD(engine.no_touches),
	  "do not follow page faults to the stacks that first touch pages" },
	{ NULL, "peek", 0, NULL, FOR_INSPECT, set_flag, FIELD(peeks),
	  "inspect: print the first text in a few blocks of each type" },
	{ NULL, "root", 0, "DIR", FOR_INSPECT, set_directory, FIELD(root),
	  "inspect: where a core's program and libraries lie (default /)" },

	{ "Saved runs",
	  "at", 0, "TIME|peak", FOR_REPORT, set_when, FIELD(at),
	  "the heap that far into the run, or at its fullest (default: the end)" },
	{ NULL, "since", 0, "TIME|peak", FOR_REPORT, set_when, FIELD(since),
	  "what changed after that moment" },
	{ NULL, "base", 0, "FILE", FOR_REPORT | FOR_INSPECT, set_base, FIELD(base),
	  "what changed from another run, with stacks matched by name" },

	{ "Allocators and symbols",
	  "allocator", 0, "FILE[:PREFIX]", FOR_WATCH | FOR_DOCTOR, set_allocator, FIELD(engine),
	  "probe only this file, whose functions are PREFIXmalloc and so on" },
	{ NULL, "no-python", 0, NULL, FOR_WATCH | FOR_DOCTOR, set_flag, FIELD(engine.no_python),
	  "native frames only, and leave Python's own allocator alone" },
	{ NULL, "debug-dir", 0, "DIR", FOR_WATCH | FOR_REPORT | FOR_DOCTOR | FOR_INSPECT, add_directory,
	  FIELD(engine.debug.directories),
	  "also look for debug files in DIR; may be repeated" },
	{ NULL, "debuginfod", 0, NULL, FOR_WATCH | FOR_REPORT | FOR_INSPECT, set_flag, FIELD(engine.debug.debuginfod),
	  "fetch debug files from the servers in DEBUGINFOD_URLS" },

	{ "The service",
	  "config", 'c', "FILE", FOR_DAEMON, set_text, FIELD(service.config),
	  "daemon: its configuration (default " CONFIG_DEFAULT_PATH ")" },
	{ NULL, "check", 0, NULL, FOR_DAEMON, set_flag, FIELD(service.check),
	  "daemon: only validate that, and print every setting" },
	{ NULL, "socket", 0, "PATH", FOR_VIEWS | FOR_STATUS, set_text, FIELD(service.socket),
	  "where to ask it (default " CONFIG_DEFAULT_SOCKET ")" },
	{ NULL, "watch", 0, "NAME", FOR_VIEWS, set_text, FIELD(service.watch),
	  "snapshot and --top: only the processes of this watch" },
	{ NULL, "no-service", 0, NULL, FOR_WATCH, set_flag, FIELD(service.is_skipped),
	  "top: list the host's processes, even if the service has watches" },

	{ "About heapwatch",
	  "help", 'h', NULL, FOR_ALL, set_help, FIELD(command), "show this help" },
	{ NULL, "version", 'V', NULL, FOR_ALL, set_version, FIELD(command), "show the version" },
	{ 0 },
};
/* clang-format on */

char *option_help(const struct option_spec *spec)
{
	if (spec->set == set_metric)
		return choices_list(metric_name, " (default)");
	return spec->set == set_view ? choices_list(view_name, " (default)") : g_strdup(spec->help);
}
