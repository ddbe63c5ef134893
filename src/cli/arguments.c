#include "cli/arguments.h"

#include <errno.h>
#include <getopt.h>

#include "base/clock.h"
#include "cli/option_table.h"
#include "cli/output.h"
#include "cli/service_options.h"
#include "proc/own_memory.h"
#include "report/views/view_table.h"
#include "snapshot/cost.h"

#define DEFAULT_ROWS 10
#define SEE_HELP "see heapwatch --help"

/* What getopt returns for a word that is no option, and for the table's first long option. */
#define WORD 1
#define FIRST_LONG 256

static const struct option_spec *find_spec(int code)
{
	if (code >= FIRST_LONG)
		return &option_table[code - FIRST_LONG];
	for (const struct option_spec *spec = option_table; spec->name; spec++) {
		if (code && spec->letter == code)
			return spec;
	}
	return NULL;
}

static int refuse_option(int code, const char *typed, struct error *err)
{
	const struct option_spec *spec = find_spec(optopt);
	if (code == ':')
		return error_set(err, -EINVAL, "%s needs its %s; " SEE_HELP, typed, spec->argument);
	if (spec)
		return error_set(err, -EINVAL, "--%s takes no value; " SEE_HELP, spec->name);
	if (optopt)
		return error_set(err, -EINVAL, "unknown option -%c; " SEE_HELP, optopt);
	return error_set(err, -EINVAL, "unknown or ambiguous option %s; " SEE_HELP, typed);
}

static int take_option(const struct option_spec *spec, enum command command, struct error *err,
		       struct options *options)
{
	unsigned either = FOR_WATCH | FOR_REPORT;
	if ((spec->commands & either) == FOR_WATCH && !options->live_option)
		options->live_option = spec->name;
	if ((spec->commands & either) == FOR_REPORT && !options->file_option)
		options->file_option = spec->name;
	if (!(spec->commands & FOR_SNAPSHOT) && !options->service.foreign_option)
		options->service.foreign_option = spec->name;
	options->view_chosen |= spec->offset == offsetof(struct options, report.view);

	if (!(spec->commands & (either & 1U << command ? either : 1U << command)))
		return error_set(err, -EINVAL, "--%s does not apply to this command; " SEE_HELP,
				 spec->name);

	struct error cause;
	int rc = spec->set(optarg, &cause, (char *)options + spec->offset);
	return rc < 0 ? error_set(err, rc, "--%s: %s", spec->name, cause.text) : 0;
}

static int take_word(const char *word, struct error *err, struct options *options)
{
	struct error unused;
	bool is_view = options->top && view_by_name(word, &unused, &options->report.view) == 0;
	options->view_chosen |= is_view;
	if (is_view || (options->top && metric_by_name(word, &unused, &options->report.sort) == 0))
		return 0;

	if (options->command == COMMAND_REPORT ||
	    (options->top && (strpbrk(word, "./") || g_file_test(word, G_FILE_TEST_IS_REGULAR)))) {
		g_ptr_array_add(options->files, (void *)word);
		return 0;
	}

	if (output_has_format(word, "capture") || output_has_format(word, "sysprof"))
		return error_set(err, -EINVAL,
				 "unexpected '%s'; to read it, put report or --top before it",
				 word);
	if (g_ascii_isdigit(*word) && options->leak_limit.is_set && !options->leak_limit.bytes)
		return error_set(err, -EINVAL,
				 "unexpected '%s'; write --fail-on-leak=%s, or -p PID", word, word);
	if (g_ascii_isdigit(*word))
		return error_set(err, -EINVAL, "unexpected '%s'; to watch that process, use -p %s",
				 word, word);
	return error_set(err, -EINVAL,
			 "unexpected '%s'%s; to launch a command, put -- before it, or " SEE_HELP,
			 word, options->top ? ", which is no metric or view" : "");
}

static int read_arguments(int argc, char **argv, struct error *err, struct options *options)
{
	g_autoptr(GArray) longs = g_array_new(TRUE, TRUE, sizeof(struct option));
	g_autoptr(GString) letters = g_string_new("-:");
	for (const struct option_spec *spec = option_table; spec->name; spec++) {
		struct option one = { spec->name,
				      option_may_lack_argument(spec) ? optional_argument
				      : spec->argument		     ? required_argument
								     : no_argument,
				      NULL, FIRST_LONG + (int)longs->len };
		g_array_append_val(longs, one);
		if (spec->letter)
			g_string_append_printf(letters, "%c%s", spec->letter,
					       spec->argument ? ":" : "");
	}

	enum command command = options->command;
	optind = 0;
	for (int code;
	     (code = getopt_long(argc, argv, letters->str, (void *)longs->data, NULL)) >= 0;) {
		int rc;
		if (code == WORD)
			rc = take_word(optarg, err, options);
		else if (code == '?' || code == ':')
			rc = refuse_option(code, argv[optind - 1], err);
		else
			rc = take_option(find_spec(code), command, err, options);
		if (rc < 0 || options->command != command)
			return rc;
	}
	while (command == COMMAND_REPORT && optind < argc)
		g_ptr_array_add(options->files, argv[optind++]);
	if (optind < argc)
		options->launch = argv + optind;
	return 0;
}

static int check_reports(struct options *options, struct error *err)
{
	const struct coverage *coverage = &options->engine.coverage;

	if (coverage->min_size_bytes > coverage->max_size_bytes)
		return error_set(
			err, -EINVAL,
			"--min-size is above --max-size, so no block would count; swap them");
	if (options->top && (options->quiet || strcmp(options->format->name, "text") != 0))
		return error_set(
			err, -EINVAL,
			"--top shows its own report, so -f and -q do not apply; use -o FILE");

	options->engine.leaks |= options->leak_limit.is_set && options->command != COMMAND_REPORT;
	if (options->engine.suppressions && !options->engine.leaks && !options->top)
		return error_set(err, -EINVAL,
				 "--suppressions applies to a scan for leaks; add --leaks or "
				 "--fail-on-leak");

	options->report.prefers_leaks =
		!options->view_chosen && !options->top && options->report.sort == METRIC_LIVE;
	if (!options->interval_ns)
		options->interval_ns = (options->top ? 1 : 5) * NS_PER_S;
	return 0;
}

static int check_watch(struct options *options, struct error *err)
{
	struct coverage *coverage = &options->engine.coverage;
	bool attaches = options->pids->len || options->selections->len;

	if (!attaches && !options->launch)
		return error_set(err, -EINVAL,
				 "nothing to watch; give -p PID or -- COMMAND, or " SEE_HELP);
	if (attaches && options->launch)
		return error_set(err, -EINVAL,
				 "heapwatch either attaches or launches a command; give only one");
	if (options->file_option)
		return error_set(err, -EINVAL,
				 "--%s applies to a saved run; record with -o FILE.hw, then use "
				 "heapwatch report",
				 options->file_option);

	options->engine.max_memory_bytes = own_memory_fit_cap(options->engine.max_memory_bytes);
	coverage->from_start = options->launch;
	/* A command that is launched, or a check for leaks, is a test that has to run to its end.
	 */
	if (options->engine.budget_is_default && attaches && !options->leak_limit.is_set)
		options->engine.budget = COST_DEFAULT_BUDGET;
	return check_reports(options, err);
}

static int check_report(struct options *options, struct error *err)
{
	if (!options->files->len)
		return error_set(err, -EINVAL,
				 "nothing to report on; give a file made with -o FILE.hw or -o "
				 "FILE.syscap");
	if (options->launch)
		return error_set(
			err, -EINVAL,
			"heapwatch either reads a file or launches a command; give only one");
	if (options->live_option)
		return error_set(err, -EINVAL,
				 "--%s needs the running process, and a file holds only what was "
				 "recorded; give it when recording",
				 options->live_option);
	if (options->base && options->since.kind != WHEN_UNSET)
		return error_set(err, -EINVAL,
				 "--base and --since each say what to subtract; give only one");
	return check_reports(options, err);
}

/* A launched command's report goes to stderr, among the notices. */
static int check_format(const struct options *options, struct error *err)
{
	const struct report_format *format = options->format;

	guint logs = 0;
	for (guint i = 0; i < options->output_paths->len; i++)
		logs += output_has_format(options->output_paths->pdata[i], "sysprof");
	if (logs > 1 || strcmp(format->name, "sysprof") == 0 || (logs && options->files->len))
		return error_set(err, -EINVAL,
				 "an event log is written while recording, to one file; give -o "
				 "FILE.syscap then");
	if (logs && coverage_is_sampled(&options->engine.coverage))
		return error_set(err, -EINVAL,
				 "an event log has no weights, so it needs exact mode; leave out "
				 "--sample-bytes and --inject, or use -o FILE.hw");

	if (!format->is_binary || options->quiet)
		return 0;
	if (options->launch)
		return error_set(err, -EINVAL,
				 "%s is binary, and stdout is the command's; use -o FILE%s",
				 format->name, format->endings[0]);
	if (isatty(STDOUT_FILENO))
		return error_set(err, -EINVAL,
				 "%s is binary, and stdout is a terminal; redirect it, or use -o "
				 "FILE%s",
				 format->name, format->endings[0]);
	return 0;
}

static enum command command_named(const char *word)
{
	static const char *const names[] = {
		[COMMAND_REPORT] = "report",	 [COMMAND_DOCTOR] = "doctor",
		[COMMAND_DAEMON] = "daemon",	 [COMMAND_STATUS] = "status",
		[COMMAND_SNAPSHOT] = "snapshot",
	};
	for (enum command command = 0; command < G_N_ELEMENTS(names); command++) {
		if (g_strcmp0(word, names[command]) == 0)
			return command;
	}
	return COMMAND_WATCH;
}

int options_parse(int argc, char **argv, struct error *err, struct options *out)
{
	*out = (struct options){
		.pids = ARRAY_OF(uint32_t),
		.selections = ARRAY_OF(struct selection),
		.files = g_ptr_array_new(),
		.output_paths = g_ptr_array_new(),
		.engine = { .coverage.max_size_bytes = UINT64_MAX,
			    .budget_is_default = true,
			    .max_memory_bytes = own_memory_default_cap() },
		.report.limit = DEFAULT_ROWS,
	};
	report_format_by_name("text", err, &out->format);

	out->command = command_named(argc > 1 ? argv[1] : "");
	if (out->command != COMMAND_WATCH) {
		argc--;
		argv++;
	}
	int rc = read_arguments(argc, argv, err, out);
	if (rc == 0)
		rc = check_format(out, err);
	if (out->command == COMMAND_WATCH && out->files->len)
		out->command = COMMAND_REPORT;
	if (rc == 0)
		rc = service_options_check(out, err);
	if (rc == 0 && out->command == COMMAND_SNAPSHOT)
		return check_reports(out, err);
	if (rc == 0 && out->command == COMMAND_REPORT)
		return check_report(out, err);
	if (rc == 0 && out->command == COMMAND_WATCH)
		return check_watch(out, err);
	if (rc == 0 && out->command == COMMAND_DOCTOR && out->launch)
		return error_set(err, -EINVAL,
				 "doctor launches nothing; start the command, and use -p");
	return rc;
}

void options_clear(struct options *options)
{
	g_array_unref(options->pids);
	g_array_unref(options->selections);
	g_ptr_array_unref(options->files);
	g_ptr_array_unref(options->output_paths);
	g_free((char *)options->engine.allocator_file);
	g_strfreev(options->engine.debug.directories);
	g_clear_pointer(&options->engine.suppressions, g_ptr_array_unref);
	g_clear_pointer(&options->focus, g_regex_unref);
	g_clear_pointer(&options->ignore, g_regex_unref);
	g_clear_pointer(&options->report.skip_frames, g_regex_unref);
}
