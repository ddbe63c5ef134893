/* The main command: attach or launch, show how it goes, and report at the end. */
#include "cli/watch.h"

#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/console.h"
#include "base/descriptors.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/leak_verdict.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "cli/recorder.h"
#include "cli/show.h"
#include "cli/targets.h"
#include "collect/memory_shares.h"
#include "event_log/event_log.h"
#include "profile/look_series.h"
#include "ptrace/launch.h"
#include "snapshot/figures.h"
#include "top/top.h"

#define FIRST_GAP_NS (100 * NS_PER_MS)
#define TIDY_MS 250
#define LOOK_POLL_MS 50
#define MOST_LOOK_INTERVAL_NS (60 * NS_PER_S)
/* Whoever sends SIGTERM or SIGHUP may not wait long. */
#define URGENT_LOOK_NS (2 * NS_PER_S)

struct watch_run {
	const struct options *options;
	struct launch_setup setup;
	uint32_t command_pid; /* 0 when attaching */
	int failure_status;
	int leak_verdict;
	bool told_to_end;
	bool went_back;
	struct error refusal; /* why the run did not begin; its code is 0 if it did */
	FILE *reports;
};

static int launch(struct watch_run *run, struct engine *engine, struct error *err)
{
	g_autofree struct login *user = user_behind_sudo();
	struct launch_setup setup = run->setup;
	setup.user = user;
	setup.off_terminal = run->options->top && top_has_terminal();

	struct launch command;
	int rc = launch_fork(run->options->launch, &setup, err, &command);
	if (rc == 0)
		rc = engine_launch(engine, &command, err);
	run->failure_status = command.failure_status;
	run->command_pid = rc == 0 ? command.pid : 0;
	return rc;
}

static int begin(struct watch_run *run, struct engine *engine, struct error *err)
{
	if (run->options->launch)
		return launch(run, engine, err);

	int rc = targets_attach(run->options, engine, err);
	if (rc == 0)
		engine_start(engine);
	return rc;
}

static bool is_readable(int fd, int timeout_ms)
{
	return poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, timeout_ms) > 0;
}

/* False at the end of the run. A process's profile is freed only by its last snapshot, so with many
 * short-lived children that cannot wait for the next report. */
static bool wait_until(struct engine *engine, uint64_t until_ns)
{
	for (uint64_t now_ns; (now_ns = clock_now_ns()) < until_ns;) {
		uint64_t wait_ms = (until_ns - now_ns + NS_PER_MS - 1) / NS_PER_MS;
		if (is_readable(engine_detached_fd(engine), (int)MIN(wait_ms, TIDY_MS)))
			return false;

		eventfd_t departures;
		if (eventfd_read(engine_departures_fd(engine), &departures) == 0)
			snapshot_unref(engine_snapshot_departed(engine));
	}
	return true;
}

/* Whether the reader of the reports has left, and the run has no file or verdict to give. */
static bool has_no_purpose_left(const struct watch_run *run, FILE *stream)
{
	return console_error(fileno(stream)) && !run->options->output_paths->len &&
	       !run->options->leak_limit.is_set;
}

static int print_briefs(const struct watch_run *run, struct engine *engine,
			struct recorder *recorder, struct error *err)
{
	const struct options *options = run->options;
	struct source *source = &recorder->source;
	bool has_briefs =
		!options->quiet && !options->top && strcmp(options->format->name, "text") == 0;
	bool records = recorder->is_active;
	uint64_t began_ns = clock_now_ns(), brief_ns = began_ns + options->interval_ns;

	/* A recording begins with the run. */
	for (uint64_t due_ns = records ? began_ns : brief_ns;
	     due_ns == began_ns || wait_until(engine, due_ns);) {
		bool is_brief = due_ns == brief_ns;
		bool prints = has_briefs && is_brief && !console_error(fileno(run->reports));
		AUTO(snapshot_unref) struct snapshot *snapshot = NULL;
		int rc = prints || records ? source->snapshot(source, err, &snapshot) : 0;
		if (rc < 0)
			return rc;
		if (prints)
			output_print_brief(run->reports, snapshot, &options->report);
		if (has_briefs && has_no_purpose_left(run, run->reports))
			break;

		uint64_t now_ns = clock_now_ns();
		due_ns = brief_ns = is_brief ? now_ns + options->interval_ns : brief_ns;
		/* So that a short run has a history, the first gaps are short, and double. */
		if (records && !options->interval_chosen)
			due_ns = MIN(brief_ns, now_ns + MAX(now_ns - began_ns, FIRST_GAP_NS));
	}
	return 0;
}

/* The probes are off by now. */
static void await_last_looks(struct engine *engine, struct interrupt *interrupt)
{
	const struct source *source = engine_source(engine);
	if (source_has_ended(source, 0))
		return;

	interrupt->may_skip = true;
	AUTO(progress_end)
	struct progress *progress = progress_begin("looking at memory (Ctrl-C skips)");
	uint64_t began_ns = clock_now_ns();

	while (!source_has_ended(source, LOOK_POLL_MS)) {
		if (!interrupt->may_skip ||
		    (interrupt->is_urgent && clock_now_ns() - began_ns > URGENT_LOOK_NS))
			engine_skip_looks(engine);
		progress_set(progress, engine_look_progress(engine));
	}
	interrupt->may_skip = false;
}

static void end(struct engine *engine, struct interrupt *interrupt, bool wants_looks)
{
	struct source *source = engine_source(engine);

	source->command(source, SOURCE_STOP);
	while (!is_readable(engine_detached_fd(engine), -1))
		continue;
	if (!wants_looks)
		engine_skip_looks(engine);
	await_last_looks(engine, interrupt);
}

static int take_last(struct source *source, struct error *err, struct snapshot **out)
{
	AUTO(progress_end) struct progress *progress = progress_begin("naming the stacks");
	return source->snapshot(source, err, out);
}

static bool finish_log(struct event_log *log)
{
	struct error err;
	AUTO(progress_end) struct progress *progress = progress_begin("writing the event log");
	return !output_failed(event_log_finish(log, &err), &err);
}

/* One failure does not lose the other reports, and no file waits for a reader. */
static bool report(struct watch_run *run, struct recorder *recorder, struct event_log *log,
		   bool prints)
{
	const struct options *options = run->options;
	if (!prints && !options->output_paths->len && !options->engine.leaks)
		return true;

	struct error err;
	AUTO(snapshot_unref) struct snapshot *snapshot = NULL;
	if (output_failed(take_last(&recorder->source, &err, &snapshot), &err))
		return false;

	g_autoptr(GPtrArray) history = recorder->source.history(&recorder->source, snapshot);
	struct report_options report = options->report;
	report.history = history;
	bool prints_last = prints && output_print_may_wait(options->format);
	bool ok = !prints || prints_last ||
		  output_print(run->reports, options->format, snapshot, &report);
	FOR_EACH_POINTER(const char, path, options->output_paths)
		ok &= recorder_writes(path) || output_has_format(path, "sysprof") ||
		      output_deliver(path, snapshot, &report);
	ok &= recorder_finish(recorder);
	ok &= !log || finish_log(log);
	ok &= !prints_last || output_print(run->reports, options->format, snapshot, &report);
	run->leak_verdict = leak_verdict(snapshot, options);
	return ok;
}

static int open_log(const struct options *options, struct error *err, struct event_log **out)
{
	uint64_t log_bytes = memory_shares_of(options->engine.max_memory_bytes, false).log_bytes;

	FOR_EACH_POINTER(const char, path, options->output_paths) {
		if (output_has_format(path, "sysprof"))
			return event_log_open(path, &options->engine.coverage, log_bytes, err, out);
	}
	return 0;
}

/* Often enough for the views of --top, and for a short run to have trends. */
static uint64_t look_interval_ns(const struct options *options)
{
	uint64_t wanted_ns = options->interval_ns;

	if (options->engine.duration_ns)
		wanted_ns = MIN(wanted_ns, options->engine.duration_ns / (LOOKS_FOR_A_VERDICT + 2));
	return CLAMP(wanted_ns, NS_PER_S, MOST_LOOK_INTERVAL_NS);
}

static bool profile(struct watch_run *run)
{
	const struct options *options = run->options;
	struct error err;
	AUTO(event_log_free) struct event_log *log = NULL;
	struct engine_options engine_options = options->engine;
	AUTO(engine_free) struct engine *engine = NULL;

	int rc = targets_check(options, &err);
	FOR_EACH_POINTER(const char, path, options->output_paths)
		rc = rc ?: output_check(path, &err);
	rc = rc ?: open_log(options, &err, &log);
	engine_options.log = log;
	engine_options.look_interval_ns = look_interval_ns(options);
	rc = rc ?: engine_new(&engine_options, &err, &engine) ?: begin(run, engine, &err);
	if (rc < 0) {
		run->refusal = err;
		run->refusal.code = rc;
		return false;
	}

	AUTO(recorder_free)
	struct recorder *recorder = recorder_new(engine_source(engine), options);
	struct source *source = &recorder->source;
	AUTO(interrupt_free)
	struct interrupt *interrupt = interrupt_watch(source, run->command_pid);

	rc = options->top ? show_top(options, source, interrupt->quit_fd, &err)
			  : print_briefs(run, engine, recorder, &err);
	if (rc == 0 && options->top && console_error(STDOUT_FILENO) &&
	    !has_no_purpose_left(run, stdout))
		rc = print_briefs(run, engine, recorder, &err);
	bool ok = !output_failed(rc, &err);
	bool prints = rc == 0 && !options->quiet && !options->top;
	end(engine, interrupt, prints || options->output_paths->len);
	ok &= report(run, recorder, log, prints);
	run->told_to_end = interrupt->was_sent;
	run->went_back = !interrupt_free(MOVE(interrupt)) && rc == TOP_WENT_BACK;
	return ok;
}

/* Leaving first would cut the command off from its terminal, and lose its status. */
static int await_command(const struct watch_run *run)
{
	uint32_t pid = run->command_pid;
	int status = launch_status(pid);

	if (status < 0 && !run->told_to_end) {
		log_notice("detached; waiting for %s (%u) to end", run->options->launch[0], pid);
		while ((status = launch_status(pid)) < 0 && interrupt_wait_for_child())
			continue;
	}
	if (status < 0)
		log_notice("%s (%u) runs on, unprofiled", run->options->launch[0], pid);
	return MAX(status, EXIT_SUCCESS);
}

static struct watch_run prepare(const struct options *options)
{
	struct watch_run run = {
		.options = options,
		.setup.signal_mask = interrupt_block(),
		.setup.ignored_signals = launch_prepare(),
		.failure_status = EXIT_FAILURE,
		.leak_verdict = options->engine.leaks ? EXIT_FAILURE : EXIT_SUCCESS,
		.reports = options->launch ? stderr : stdout,
	};

	if (options->launch && options->engine.leaks && !options->top)
		interrupt_delay_suspending();
	run.setup.open_files = descriptors_raise_limit();
	return run;
}

int watch_chosen(const struct options *options, struct error *err)
{
	struct watch_run run = prepare(options);
	bool ok = profile(&run);

	if (run.refusal.code) {
		*err = run.refusal;
		return err->code;
	}
	if (run.went_back)
		return WATCH_WENT_BACK;
	return leak_verdict_or(run.leak_verdict, ok ? EXIT_SUCCESS : EXIT_FAILURE);
}

int command_watch(const struct options *options)
{
	struct watch_run run = prepare(options);

	/* Unbuffered, a large report would take a system call for each word. */
	setvbuf(stderr, NULL, _IOLBF, BUFSIZ);

	bool ok = profile(&run);
	output_failed(run.refusal.code, &run.refusal);
	ok &= run.reports == stdout || options->quiet || output_was_printed(stderr);
	int status = run.command_pid ? await_command(&run) : EXIT_SUCCESS;
	return leak_verdict_or(run.leak_verdict, ok ? status : run.failure_status);
}
