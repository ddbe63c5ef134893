#include "cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/atomic_file.h"
#include "base/console.h"
#include "base/log.h"
#include "capture/reader.h"
#include "cli/progress.h"
#include "report/formats/brief.h"

/* So that a reader who has left is noticed now, and not an interval later. */
#define BRIEF_PATIENCE_MS 100

const struct report_format *output_format(const char *path)
{
	struct error unused;
	const struct report_format *format = NULL;
	report_format_by_path(path, &unused, &format);
	return format;
}

bool output_has_format(const char *path, const char *name)
{
	const struct report_format *format = output_format(path);
	return format && strcmp(format->name, name) == 0;
}

int output_check(const char *path, struct error *err)
{
	if (capture_is_in_use(path))
		return error_set(err, -EBUSY,
				 "cannot write %s: another program is still writing it; "
				 "choose another name",
				 path);

	AUTO(atomic_file_discard) struct atomic_file *output = NULL;
	int rc = atomic_file_is_stream(path) ? 0 : atomic_file_begin(path, err, &output);
	if (rc < 0)
		return rc;

	if (output)
		rc = -posix_fallocate(fileno(output->file), 0, 1);
	if (rc == 0 && access(path, W_OK) < 0 && errno != ENOENT)
		rc = -errno;
	return rc < 0 ? atomic_file_cannot_write(path, rc, err) : 0;
}

bool output_failed(int rc, const struct error *err)
{
	/* Whoever closed the pipe has read enough. */
	if (rc < 0 && rc != -EPIPE)
		log_notice("%s", err->text);
	return rc < 0 && rc != -EPIPE;
}

bool output_deliver(const char *path, const struct snapshot *snapshot,
		    const struct report_options *options)
{
	struct error err;
	AUTO(progress_end) struct progress *progress = progress_begin("writing %s", path);
	return !output_failed(report_write_file(path, snapshot, options, &err), &err);
}

bool output_wants_color(FILE *stream)
{
	const char *no_color = g_getenv("NO_COLOR");
	return isatty(fileno(stream)) && !(no_color && *no_color) &&
	       g_strcmp0(g_getenv("TERM"), "dumb") != 0;
}

static int write_with_progress(FILE *out, const struct report_format *format,
			       const struct snapshot *snapshot,
			       const struct report_options *options, struct error *err)
{
	AUTO(progress_end) struct progress *progress = progress_begin("writing the report");
	return format->write(out, snapshot, options, err);
}

/* Progress must be gone before a terminal or a pager shows the first line. */
static int print_text(FILE *stream, const struct report_format *format,
		      const struct snapshot *snapshot, const struct report_options *options,
		      struct error *err)
{
	g_autofree char *text = NULL;
	size_t length = 0;
	FILE *memory = open_memstream(&text, &length);
	if (!memory)
		return error_errno(err, -errno, "cannot print the report");

	int rc = write_with_progress(memory, format, snapshot, options, err);
	fclose(memory);
	console_wait(STDERR_FILENO, CONSOLE_PATIENCE_MS);
	while (!console_print(fileno(stream), text, length))
		console_wait(fileno(stream), CONSOLE_PATIENCE_MS);
	console_wait(fileno(stream), CONSOLE_PATIENCE_MS);
	return rc;
}

bool output_print_may_wait(const struct report_format *format)
{
	return strcmp(format->name, "text") != 0;
}

static int print(FILE *stream, const struct report_format *format, const struct snapshot *snapshot,
		 const struct report_options *options, struct error *err)
{
	struct report_options shown = *options;
	shown.color = output_wants_color(stream);

	struct stat status;
	bool is_file = fstat(fileno(stream), &status) == 0 && S_ISREG(status.st_mode);
	if (!is_file && !output_print_may_wait(format))
		return print_text(stream, format, snapshot, &shown, err);

	while (!console_wait(fileno(stream), CONSOLE_PATIENCE_MS))
		continue;
	console_settle(STDERR_FILENO);
	log_keep_order(true);
	int rc = is_file ? write_with_progress(stream, format, snapshot, &shown, err)
			 : format->write(stream, snapshot, &shown, err);
	log_keep_order(false);
	if (rc == 0 && (fflush(stream) != 0 || ferror(stream)))
		return error_errno(err, errno ? -errno : -EIO, "cannot print the report");
	return rc;
}

bool output_print(FILE *stream, const struct report_format *format, const struct snapshot *snapshot,
		  const struct report_options *options)
{
	struct error err;
	return !output_failed(print(stream, format, snapshot, options, &err), &err);
}

void output_print_brief(FILE *stream, const struct snapshot *snapshot,
			const struct report_options *options)
{
	struct report_options shown = *options;
	shown.color = output_wants_color(stream);

	g_autofree char *text = NULL;
	size_t length = 0;
	FILE *memory = console_lags(fileno(stream)) ? NULL : open_memstream(&text, &length);
	if (!memory)
		return;
	report_brief(memory, snapshot, &shown);
	fclose(memory);
	console_print(fileno(stream), text, length);
	console_wait(fileno(stream), BRIEF_PATIENCE_MS);
}

bool output_was_printed(FILE *stream)
{
	struct error err;
	int rc = console_error(fileno(stream));
	return rc == 0 || !output_failed(error_errno(&err, rc, "cannot print the report"), &err);
}
