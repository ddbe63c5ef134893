/* `heapwatch inspect`: what the memory of running processes or of a core holds. */
#include <errno.h>

#include "base/clock.h"
#include "base/console.h"
#include "base/descriptors.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/leak_verdict.h"
#include "cli/looks.h"
#include "cli/output.h"
#include "cli/recorder.h"
#include "cli/show.h"
#include "cli/targets.h"
#include "core/core_file.h"
#include "snapshot/comparison.h"

static int load_base(const struct options *options, struct error *err, struct snapshot **out)
{
	if (core_is_elf(options->base))
		return looks_at_core(options->base, options, err, out);

	/* These two are for the new look, and a capture would refuse them. */
	struct options of_capture = *options;
	of_capture.engine.merge = false;
	of_capture.engine.debug = (struct debug_search){ 0 };

	int rc = saved_run_load_base(&of_capture, err, out);
	if (rc == 0 && options->engine.merge && (*out)->processes->len > 1)
		return error_set(
			err, -EINVAL,
			"%s has its processes apart; leave out --merge, or record the base with it",
			options->base);
	return rc;
}

static int look_until_end(const struct options *options, struct looks *looks, struct source *source,
			  struct error *err)
{
	bool has_briefs = !options->quiet && strcmp(options->format->name, "text") == 0;

	while (true) {
		AUTO(snapshot_unref) struct snapshot *snapshot = NULL;
		int rc = source->snapshot(source, err, &snapshot);
		if (rc < 0 || source_has_ended(source, 0))
			return rc;
		if (has_briefs && !console_error(STDOUT_FILENO))
			output_print_brief(stdout, snapshot, &options->report);
		else if (has_briefs && !options->output_paths->len && !options->leak_limit.is_set)
			return 0;
		if (source_has_ended(source,
				     (int)((looks_pause_ns(looks) + NS_PER_MS - 1) / NS_PER_MS)))
			return 0;
	}
}

/* A capture gets each look as it is taken. */
static int inspect_over_time(const struct options *options, struct looks *looks)
{
	struct error err;
	AUTO(recorder_free) struct recorder *recorder = recorder_new(looks_source(looks), options);
	struct source *source = &recorder->source;
	AUTO(interrupt_free) struct interrupt *interrupt = interrupt_watch(source, false);
	AUTO(snapshot_unref) struct snapshot *last = NULL;

	int rc = options->top ? show_top(options, source, interrupt->quit_fd, &err)
			      : look_until_end(options, looks, source, &err);
	source->command(source, SOURCE_STOP);
	if (output_failed(rc, &err) || output_failed(source->snapshot(source, &err, &last), &err))
		return EXIT_FAILURE;

	g_autoptr(GPtrArray) history = source->history(source, last);
	struct report_options report = options->report;
	bool ok = true;

	report.history = history;
	FOR_EACH_POINTER(const char, path, options->output_paths)
		ok &= recorder_writes(path) || output_deliver(path, last, &report);
	ok &= recorder_finish(recorder);
	report.shows_peeks = options->peeks;
	ok &= options->top || options->quiet ||
	      output_print(stdout, options->format, last, &report);
	return leak_verdict_or(leak_verdict(last, options), ok ? EXIT_SUCCESS : EXIT_FAILURE);
}

static int look_once(struct looks *looks, struct error *err, struct snapshot **out)
{
	struct source *source = looks_source(looks);
	AUTO(interrupt_free) struct interrupt *interrupt = interrupt_watch(source, false);

	return source->snapshot(source, err, out);
}

/* A process that was left out may have leaked. */
static int status_with(const struct options *options, const struct looks *looks, int status)
{
	bool has_gap = options->leak_limit.is_set && looks && looks_left_out_any(looks);
	return status ?: has_gap ? EXIT_FAILURE : EXIT_SUCCESS;
}

int command_inspect(const struct options *options)
{
	struct error err;
	AUTO(looks_free) struct looks *looks = NULL;
	AUTO(snapshot_unref) struct snapshot *base = NULL;
	AUTO(snapshot_unref) struct snapshot *now = NULL;
	const char *core = options->files->len ? options->files->pdata[0] : NULL;

	descriptors_raise_limit();
	int rc = show_prepare(options, &err);
	if (rc == 0 && options->base)
		rc = load_base(options, &err, &base);
	if (rc == 0 && core) {
		rc = looks_at_core(core, options, &err, &now);
	} else if (rc == 0) {
		interrupt_block();
		rc = targets_check(options, &err) ?: looks_new(options, &err, &looks);
		if (rc == 0 && !base && (options->engine.duration_ns || options->top))
			return status_with(options, looks, inspect_over_time(options, looks));
		rc = rc ?: look_once(looks, &err, &now);
	}
	if (output_failed(rc, &err))
		return EXIT_FAILURE;

	AUTO(snapshot_unref)
	struct snapshot *shown = base ? snapshot_compare(now, base) : MOVE(now);
	return status_with(options, looks,
			   show_still(options, &(struct saved_run){ .snapshot = shown }));
}
