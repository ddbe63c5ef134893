#include "cli/show.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "cli/interrupt.h"
#include "cli/leak_verdict.h"
#include "cli/output.h"
#include "top/top.h"

/* A source that has ended. */
struct still_source {
	struct source source;
	const struct saved_run *run;
};

static bool is_same_file(const char *a, const char *b)
{
	struct stat first, second;
	return a && stat(a, &first) == 0 && stat(b, &second) == 0 &&
	       first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

static int check_inputs(const GPtrArray *files, struct error *err)
{
	for (guint i = 0; i < files->len; i++) {
		for (guint k = 0; k < i; k++) {
			if (is_same_file(files->pdata[k], files->pdata[i]))
				return error_set(err, -EINVAL,
						 "%s is given twice, so it would count twice; "
						 "give it once",
						 (char *)files->pdata[i]);
		}
	}
	return 0;
}

static int check_output(const char *path, const struct options *options, struct error *err)
{
	bool is_input = is_same_file(options->base, path);

	FOR_EACH_POINTER(const char, file, options->files)
		is_input |= is_same_file(file, path);
	if (is_input)
		return error_set(err, -EINVAL,
				 "%s is being read, so it cannot be an output too; "
				 "choose another name",
				 path);
	return output_check(path, err);
}

static int take_snapshot(struct source *source, struct error *err G_GNUC_UNUSED,
			 struct snapshot **out)
{
	*out = snapshot_ref(((struct still_source *)source)->run->snapshot);
	return 0;
}

static void ignore_command(struct source *source G_GNUC_UNUSED,
			   enum source_command command G_GNUC_UNUSED)
{
}

static GPtrArray *history_of(struct source *source, const struct snapshot *snapshot)
{
	const struct saved_run *run = ((struct still_source *)source)->run;
	return snapshot == run->snapshot && run->history ? g_ptr_array_ref(run->history) : NULL;
}

int show_top(const struct options *options, struct source *source, int quit_fd, struct error *err)
{
	struct top_options top = { options->report, options->interval_ns, quit_fd,
				   options->returns_to_list };

	top.report.color = output_wants_color(stdout);
	return top_run(source, &top, err);
}

static int browse(const struct options *options, const struct saved_run *run, struct error *err)
{
	AUTO(close) int ended_fd = eventfd(1, EFD_CLOEXEC);
	struct still_source still = { { take_snapshot, ignore_command, ended_fd, history_of },
				      run };

	interrupt_block();
	AUTO(interrupt_free) struct interrupt *interrupt = interrupt_watch(&still.source, false);
	return show_top(options, &still.source, interrupt->quit_fd, err);
}

int show_prepare(const struct options *options, struct error *err)
{
	/* A closed pipe or a full quota is then an error, and other outputs still get written. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	int rc = check_inputs(options->files, err);
	FOR_EACH_POINTER(const char, path, options->output_paths)
		rc = rc ?: check_output(path, options, err);
	return rc;
}

int show_still(const struct options *options, struct saved_run *run)
{
	struct error err;
	bool ok = !options->top || !output_failed(browse(options, run, &err), &err);
	struct report_options report = options->report;
	g_autoptr(GString) inputs = g_string_new(NULL);

	FOR_EACH_POINTER(const char, file, options->files)
		g_string_append_printf(inputs, "%s%s", inputs->len ? ", " : "", file);
	report.input_names = inputs->len ? inputs->str : NULL;
	report.history = run->history;
	report.shows_peeks = options->peeks;
	if (!options->top && !options->quiet)
		ok &= output_print(stdout, options->format, run->snapshot, &report);
	report.shows_peeks = false;
	FOR_EACH_POINTER(const char, path, options->output_paths)
		ok &= output_deliver(path, run->snapshot, &report);
	return leak_verdict_or(leak_verdict(run->snapshot, options),
			       ok ? EXIT_SUCCESS : EXIT_FAILURE);
}
