#include "cli/arguments.h"

#include <errno.h>
#include <getopt.h>

#include "base/clock.h"
#include "cli/option_table.h"
#include "cli/output.h"
#include "proc/own_memory.h"
#include "report/views/view_table.h"
#include "service/watch.h"
#include "snapshot/cost.h"

#define DEFAULT_ROWS 10
#define DEFAULT_LOOKS 16
#define SEE_HELP "see heapwatch --help"
#define MISUSE(err, ...) error_set(err, -EINVAL, __VA_ARGS__)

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
		return MISUSE(err, "%s needs its %s; " SEE_HELP, typed, spec->argument);
	if (spec)
		return MISUSE(err, "--%s takes no value; " SEE_HELP, spec->name);
	if (optopt)
		return MISUSE(err, "unknown option -%c; " SEE_HELP, optopt);
	return MISUSE(err, "unknown or ambiguous option %s; " SEE_HELP, typed);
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
		return MISUSE(err, "--%s does not apply to this command; " SEE_HELP, spec->name);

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

	bool is_pid =
		word[strspn(word, "0123456789")] == '\0' && !g_file_test(word, G_FILE_TEST_EXISTS);
	if (options->command == COMMAND_INSPECT && is_pid && *word)
		return MISUSE(err,
			      "there is no core named '%s'; to inspect that process, use -p %s",
			      word, word);
	if (options->command == COMMAND_REPORT || options->command == COMMAND_INSPECT ||
	    (options->top && (strpbrk(word, "./") || g_file_test(word, G_FILE_TEST_IS_REGULAR)))) {
		g_ptr_array_add(options->files, (void *)word);
		return 0;
	}

	if (output_has_format(word, "capture") || output_has_format(word, "sysprof"))
		return MISUSE(err, "unexpected '%s'; to read it, put report or --top before it",
			      word);
	if (g_ascii_isdigit(*word) && options->leak_limit.is_set && !options->leak_limit.bytes)
		return MISUSE(err, "unexpected '%s'; write --fail-on-leak=%s, or -p PID", word,
			      word);
	if (g_ascii_isdigit(*word))
		return MISUSE(err, "unexpected '%s'; to watch that process, use -p %s", word, word);
	return MISUSE(err, "unexpected '%s'%s; to launch a command, put -- before it, or " SEE_HELP,
		      word, options->top ? ", which is no metric or view" : "");
}

static int read_arguments(int argc, char **argv, struct error *err, struct options *options)
{
	g_autoptr(GArray) longs = g_array_new(TRUE, TRUE, sizeof(struct option));
	g_autoptr(GString) letters = g_string_new("-:");
	for (const struct option_spec *spec = option_table; spec->name; spec++) {
		int has_arg = spec->argument ? required_argument : no_argument;
		if (option_may_lack_argument(spec))
			has_arg = optional_argument;
		struct option one = { spec->name, has_arg, NULL, FIRST_LONG + (int)longs->len };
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
	while ((command == COMMAND_REPORT || command == COMMAND_INSPECT) && optind < argc)
		g_ptr_array_add(options->files, argv[optind++]);
	if (optind < argc)
		options->launch = argv + optind;
	return 0;
}

static int check_reports(struct options *options, struct error *err)
{
	const struct coverage *coverage = &options->engine.coverage;

	if (coverage->min_size_bytes > coverage->max_size_bytes)
		return MISUSE(err,
			      "--min-size is above --max-size, so no block would count; swap them");
	if (options->top && (options->quiet || strcmp(options->format->name, "text") != 0))
		return MISUSE(err,
			      "--top shows its own report, so -f and -q do not apply; use -o FILE");

	options->engine.leaks |= options->leak_limit.is_set && options->command != COMMAND_REPORT;
	if (options->engine.suppressions && !options->engine.leaks && !options->top)
		return MISUSE(err, "--suppressions applies to a scan for leaks; add --leaks or "
				   "--fail-on-leak");

	options->report.prefers_leaks =
		!options->view_chosen && !options->top && options->report.sort == METRIC_LIVE;
	options->report.base_name = options->base;
	options->interval_chosen = options->interval_ns;
	if (!options->interval_ns)
		options->interval_ns = (options->top ? 1 : 5) * NS_PER_S;
	return 0;
}

static int check_watch(struct options *options, struct error *err)
{
	struct coverage *coverage = &options->engine.coverage;
	bool attaches =
		options->pids->len || options->selections->len || options->command == COMMAND_TOP;

	if (!attaches && !options->launch)
		return MISUSE(err, "nothing to watch; give -p PID or -- COMMAND, choose with "
				   "heapwatch top, or " SEE_HELP);
	if (attaches && options->launch)
		return MISUSE(err,
			      "heapwatch either attaches or launches a command; give only one");
	if (options->file_option)
		return MISUSE(err,
			      "--%s applies to a saved run; record with -o FILE.hw, then use "
			      "heapwatch report",
			      options->file_option);

	options->engine.max_memory_bytes = own_memory_fit_cap(options->engine.max_memory_bytes);
	coverage->from_start = options->launch;
	/* A launched command, or a check for leaks, is a test that has to run to its end. */
	if (options->engine.budget_is_default && attaches && !options->leak_limit.is_set)
		options->engine.budget = COST_DEFAULT_BUDGET;
	return check_reports(options, err);
}

static int check_report(struct options *options, struct error *err)
{
	if (!options->files->len)
		return MISUSE(err, "nothing to report on; give a file made with "
				   "-o FILE.hw or -o FILE.syscap");
	if (options->launch)
		return MISUSE(err,
			      "heapwatch either reads a file or launches a command; give only one");
	if (options->live_option)
		return MISUSE(err,
			      "--%s needs the running process, and a file holds only what was "
			      "recorded; give it when recording",
			      options->live_option);
	if (options->base && options->since.kind != WHEN_UNSET)
		return MISUSE(err, "--base and --since each say what to subtract; give only one");
	return check_reports(options, err);
}

static int check_inspect(struct options *options, struct error *err)
{
	bool is_live = options->pids->len || options->selections->len;
	uint64_t duration_ns = options->engine.duration_ns;

	if (is_live == (options->files->len > 0) || options->files->len > 1)
		return MISUSE(
			err,
			"inspect looks at running processes or at one core; give -p PID or a CORE");
	if (is_live && options->root)
		return MISUSE(
			err,
			"--root is for a core; a process's files are found through the process");
	if (!is_live && (duration_ns || options->interval_ns))
		return MISUSE(err, "a core does not change, so -d and -i do not apply; compare two "
				   "with --base");
	if (options->interval_ns && !duration_ns && !options->top)
		return MISUSE(err, "-i is the time between looks; add -d TIME to take several");
	if (options->base && duration_ns)
		return MISUSE(err, "--base and -d each say what to compare with; give only one");
	if (options->peeks &&
	    (options->top || options->quiet || strcmp(options->format->name, "text") != 0))
		return MISUSE(err, "--peek shows a process's own data, so it is only for the "
				   "printed text report");
	if (options->top && is_live && (options->engine.leaks || options->leak_limit.is_set) &&
	    !options->base)
		return MISUSE(err, "--top has no end to judge at; press c in it instead");

	options->engine.max_memory_bytes = own_memory_fit_cap(options->engine.max_memory_bytes);
	if (duration_ns && !options->interval_ns && !options->top)
		options->interval_ns =
			CLAMP(duration_ns / DEFAULT_LOOKS, 100 * NS_PER_MS, 60 * NS_PER_S);
	return check_reports(options, err);
}

/* A launched command's report goes to stderr, among the notices. */
static int check_format(const struct options *options, struct error *err)
{
	const struct report_format *format = options->format;

	guint logs = 0;
	FOR_EACH_POINTER(const char, path, options->output_paths)
		logs += output_has_format(path, "sysprof");
	if (logs > 1 || strcmp(format->name, "sysprof") == 0 ||
	    (logs && (options->files->len || options->command == COMMAND_INSPECT)))
		return MISUSE(err, "an event log is written while recording, to one file; give -o "
				   "FILE.syscap then");
	if (logs && coverage_is_sampled(&options->engine.coverage))
		return MISUSE(err, "an event log has no weights, so it needs exact mode; leave out "
				   "--sample-bytes and --inject, or use -o FILE.hw");

	if (!format->is_binary || options->quiet)
		return 0;
	if (options->launch)
		return MISUSE(err, "%s is binary, and stdout is the command's; use -o FILE%s",
			      format->name, format->endings[0]);
	if (isatty(STDOUT_FILENO))
		return MISUSE(
			err,
			"%s is binary, and stdout is a terminal; redirect it, or use -o FILE%s",
			format->name, format->endings[0]);
	return 0;
}

int options_check_snapshot(const struct options *options, struct error *err)
{
	const char *watch = options->service.watch;

	if (options->service.foreign_option)
		return MISUSE(err,
			      "--%s does not apply to the service, which --top shows when it has "
			      "no target; give -p PID, a FILE or --no-service",
			      options->service.foreign_option);
	if (options->files->len)
		return MISUSE(err,
			      "snapshot reads no file; use heapwatch report, or -o to write one");
	if (options->top && (options->engine.leaks || options->leak_limit.is_set))
		return MISUSE(err, "the service has no end to scan at; press c in --top, or use "
				   "heapwatch snapshot --leaks");
	if (options->pids->len > 1)
		return MISUSE(err, "snapshot takes one PID; for several, use --watch");
	if (watch && !watch_name_is_valid(watch))
		return MISUSE(err, "--watch: '%s' is not the name of a watch; see heapwatch status",
			      watch);
	return 0;
}

/* For any command. It also tells what --top with no target stands for. */
static int check_service(struct options *options, struct error *err)
{
	const char *format = options->format->name;

	if (options->command == COMMAND_WATCH && options->top && !options->pids->len &&
	    !options->selections->len && !options->launch)
		options->command = options->service.watch ? COMMAND_SNAPSHOT : COMMAND_TOP;

	enum command command = options->command;
	if (options->service.is_skipped && (command != COMMAND_TOP || options->service.socket) &&
	    command != COMMAND_HELP && command != COMMAND_VERSION)
		return MISUSE(err, "--no-service is for heapwatch top with no target, --socket or "
				   "--watch; leave it out");
	if ((command == COMMAND_WATCH || command == COMMAND_REPORT) &&
	    (options->service.socket || options->service.watch))
		return MISUSE(err, "--socket and --watch are for asking the service; use heapwatch "
				   "snapshot, or --top with no target");
	if (command != COMMAND_DAEMON && command != COMMAND_STATUS && command != COMMAND_SNAPSHOT)
		return 0;
	if (options->launch)
		return MISUSE(err, "the service launches nothing; "
				   "start the command, and name it in a watch");
	if (command == COMMAND_STATUS && strcmp(format, "text") != 0 && strcmp(format, "json") != 0)
		return MISUSE(err, "status has no %s; choose text or json", format);
	return command == COMMAND_SNAPSHOT ? options_check_snapshot(options, err) : 0;
}

static enum command command_named(const char *word)
{
	static const char *const names[] = {
		[COMMAND_REPORT] = "report",	 [COMMAND_DOCTOR] = "doctor",
		[COMMAND_DAEMON] = "daemon",	 [COMMAND_STATUS] = "status",
		[COMMAND_SNAPSHOT] = "snapshot", [COMMAND_INSPECT] = "inspect",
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
	out->top = argc > 1 && strcmp(argv[1], "top") == 0;
	if (out->command != COMMAND_WATCH || out->top) {
		argc--;
		argv++;
	}
	int rc = read_arguments(argc, argv, err, out);
	if (rc == 0)
		rc = check_format(out, err);
	if (out->command == COMMAND_WATCH && out->files->len)
		out->command = COMMAND_REPORT;
	if (rc == 0)
		rc = check_service(out, err);
	if (rc < 0)
		return rc;
	if (out->command == COMMAND_SNAPSHOT)
		return check_reports(out, err);
	if (out->command == COMMAND_REPORT)
		return check_report(out, err);
	if (out->command == COMMAND_INSPECT)
		return check_inspect(out, err);
	if (out->command == COMMAND_DOCTOR && out->launch)
		return MISUSE(err, "doctor launches nothing; start the command, and use -p");
	return out->command == COMMAND_WATCH || out->command == COMMAND_TOP ? check_watch(out, err)
									    : 0;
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
