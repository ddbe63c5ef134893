#include "cli/output.h"

#include <errno.h>
#include <fcntl.h>

#include "store/draft.h"

static int flush(FILE *file)
{
	if (fflush(file) == 0 && !ferror(file))
		return 0;
	return errno ? -errno : -EIO;
}

int output_check(const char *path, struct error *err)
{
	AUTO(draft_discard) struct draft *draft = NULL;
	int rc = draft_is_stream(path) ? 0 : draft_begin(path, err, &draft);
	if (rc < 0)
		return rc;

	if (draft)
		rc = -posix_fallocate(fileno(draft->file), 0, 1);
	if (rc == 0 && access(path, W_OK) < 0 && errno != ENOENT)
		rc = -errno;
	return rc < 0 ? draft_cannot_write(path, rc, err) : 0;
}

int output_write(const char *path, const struct snapshot *snapshot,
		 const struct report_options *options, struct error *err)
{
	const struct report_format *format;
	int rc = report_format_by_path(path, err, &format);
	if (rc < 0)
		return rc;

	AUTO(draft_discard) struct draft *draft = NULL;
	rc = draft_begin(path, err, &draft);
	if (rc < 0)
		return rc;

	struct report_options whole = *options;
	whole.limit = 0;
	whole.color = false;
	rc = format->write(draft->file, snapshot, &whole, err);
	return rc < 0 ? rc : draft_publish(draft, err);
}

bool output_wants_color(FILE *stream)
{
	const char *no_color = g_getenv("NO_COLOR");
	return isatty(fileno(stream)) && !(no_color && *no_color) &&
	       g_strcmp0(g_getenv("TERM"), "dumb") != 0;
}

static int finish_printing(FILE *stream, struct error *err)
{
	int rc = flush(stream);
	return rc < 0 ? error_errno(err, rc, "cannot print the report") : 0;
}

int output_print(FILE *stream, const struct report_format *format, const struct snapshot *snapshot,
		 const struct report_options *options, struct error *err)
{
	struct report_options shown = *options;
	shown.color = output_wants_color(stream);

	int rc = format->write(stream, snapshot, &shown, err);
	return rc < 0 ? rc : finish_printing(stream, err);
}

int output_print_brief(FILE *stream, const struct snapshot *snapshot,
		       const struct report_options *options, struct error *err)
{
	struct report_options shown = *options;
	shown.color = output_wants_color(stream);

	report_brief(stream, snapshot, &shown);
	return finish_printing(stream, err);
}
