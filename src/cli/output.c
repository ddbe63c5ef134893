#include "cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <glib/gstdio.h>

#include "proc/user.h"

static int cannot_write(const char *path, int code, struct error *err)
{
	const char *remedy = "choose another place";
	if (code == -ENOENT)
		remedy = "create its directory first";
	else if (code == -ENOSPC || code == -EDQUOT)
		remedy = "free some space, or choose another place";
	return error_set(err, code, "cannot write %s: %s; %s", path, g_strerror(-code), remedy);
}

/* A file under a temporary name beside its place. A device or a pipe is written directly. */
struct draft {
	char *path;
	char *temporary;
	FILE *file;
};

static void discard(struct draft *draft)
{
	if (draft->file)
		fclose(draft->file);
	if (draft->temporary)
		unlink(draft->temporary);
	g_free(draft->temporary);
	g_free(draft->path);
	g_free(draft);
}
DEFINE_AUTO(struct draft, discard)

static bool is_stream(const char *path)
{
	struct stat status;
	return stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

static int begin(const char *path, struct draft *draft)
{
	if (g_file_test(path, G_FILE_TEST_IS_DIR))
		return -EISDIR;
	if (is_stream(path)) {
		draft->file = fopen(path, "we");
		return draft->file ? 0 : -errno;
	}

	/* A link is written through, not replaced. */
	draft->path = realpath(path, NULL) ?: g_strdup(path);
	g_autofree char *directory = g_path_get_dirname(draft->path);
	g_autofree char *temporary = g_build_filename(directory, ".heapwatch-XXXXXX", NULL);
	int fd = g_mkstemp_full(temporary, O_RDWR | O_CLOEXEC, 0666);
	if (fd < 0)
		return -errno;
	draft->temporary = MOVE(temporary);
	draft->file = fdopen(fd, "w");

	/* Some file systems have no owners to set. */
	struct login user;
	if (user_behind_sudo(&user) && fchown(fd, user.uid, user.gid) < 0 && errno != EPERM)
		return -errno;
	return 0;
}

static int flush(FILE *file)
{
	if (fflush(file) == 0 && !ferror(file))
		return 0;
	return errno ? -errno : -EIO;
}

static int publish(struct draft *draft)
{
	int rc = flush(draft->file);
	if (rc < 0 || !draft->temporary)
		return rc;
	if (fclose(MOVE(draft->file)) != 0 || rename(draft->temporary, draft->path) < 0)
		return -errno;
	g_free(MOVE(draft->temporary));
	return 0;
}

int output_check(const char *path, struct error *err)
{
	AUTO(discard) struct draft *draft = g_new0(struct draft, 1);
	int rc = is_stream(path) ? 0 : begin(path, draft);

	if (rc == 0 && draft->temporary)
		rc = -posix_fallocate(fileno(draft->file), 0, 1);
	if (rc == 0 && access(path, W_OK) < 0 && errno != ENOENT)
		rc = -errno;
	return rc < 0 ? cannot_write(path, rc, err) : 0;
}

int output_write(const char *path, const struct snapshot *snapshot,
		 const struct report_options *options, struct error *err)
{
	const struct report_format *format;
	int rc = report_format_by_path(path, err, &format);
	if (rc < 0)
		return rc;

	AUTO(discard) struct draft *draft = g_new0(struct draft, 1);
	rc = begin(path, draft);
	if (rc < 0)
		return cannot_write(path, rc, err);

	struct report_options whole = *options;
	whole.limit = 0;
	whole.color = false;
	rc = format->write(draft->file, snapshot, &whole, err);
	if (rc < 0)
		return rc;
	rc = publish(draft);
	return rc < 0 ? cannot_write(path, rc, err) : 0;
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
