#include "base/atomic_file.h"

#include <errno.h>
#include <fcntl.h>
#include <glib/gstdio.h>

#include "base/sudo_user.h"

int atomic_file_cannot_write(const char *path, int code, struct error *err)
{
	const char *remedy = "choose another place";
	if (code == -ENOENT)
		remedy = "create its directory first";
	else if (code == -ENOSPC || code == -EDQUOT)
		remedy = "free some space, or choose another place";
	return error_set(err, code, "cannot write %s: %s; %s", path, g_strerror(-code), remedy);
}

void atomic_file_discard(struct atomic_file *atomic)
{
	if (atomic->file)
		fclose(atomic->file);
	if (atomic->temporary)
		unlink(atomic->temporary);
	g_free(atomic->temporary);
	g_free(atomic->path);
	g_free(atomic->given_path);
	g_free(atomic);
}

static bool is_open_as(int fd, const struct stat *file)
{
	struct stat status;
	return fstat(fd, &status) == 0 && status.st_dev == file->st_dev &&
	       status.st_ino == file->st_ino;
}

bool atomic_file_is_stream(const char *path)
{
	struct stat status;
	if (stat(path, &status) < 0 || S_ISDIR(status.st_mode))
		return false;
	/* A link to /dev/stdout must not replace the log that the shell has pointed that at. */
	return !S_ISREG(status.st_mode) ||
	       (g_file_test(path, G_FILE_TEST_IS_SYMLINK) &&
		(is_open_as(STDOUT_FILENO, &status) || is_open_as(STDERR_FILENO, &status)));
}

static char *temporary_path(const struct atomic_file *atomic)
{
	g_autofree char *directory = g_path_get_dirname(atomic->path);
	return g_strdup_printf("%s/" ATOMIC_FILE_PREFIX "%08x%08x", directory, g_random_int(),
			       g_random_int());
}

static int begin(const char *path, struct atomic_file *atomic)
{
	struct stat old;
	bool replaces = stat(path, &old) == 0;

	if (!replaces && errno != ENOENT)
		return -errno;
	if (replaces && S_ISDIR(old.st_mode))
		return -EISDIR;
	if (atomic_file_is_stream(path)) {
		atomic->file = fopen(path, "ae");
		return atomic->file ? 0 : -errno;
	}

	/* A link is written through, not replaced. */
	atomic->path = realpath(path, NULL) ?: g_strdup(path);
	g_autofree char *directory = g_path_get_dirname(atomic->path);
	/* With no name, not even SIGKILL leaves it behind. NFS and FAT have no such files. */
	int fd = open(directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
	atomic->is_nameless = fd >= 0;
	if (fd < 0) {
		g_autofree char *temporary = temporary_path(atomic);
		fd = open(temporary, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666);
		if (fd < 0)
			return -errno;
		atomic->temporary = MOVE(temporary);
	}
	atomic->file = fdopen(fd, "w");

	/* Some file systems have no modes or owners to set. */
	if (replaces && fchmod(fd, old.st_mode & ACCESSPERMS) < 0 && errno != EPERM &&
	    errno != ENOTSUP)
		return -errno;
	g_autofree struct login *user = user_behind_sudo();
	if (user && fchown(fd, user->uid, user->gid) < 0 && errno != EPERM)
		return -errno;
	return 0;
}

int atomic_file_begin(const char *path, struct error *err, struct atomic_file **out)
{
	AUTO(atomic_file_discard) struct atomic_file *atomic = g_new0(struct atomic_file, 1);
	atomic->given_path = g_strdup(path);

	int rc = begin(path, atomic);
	if (rc < 0)
		return atomic_file_cannot_write(path, rc, err);
	*out = MOVE(atomic);
	return 0;
}

/* SQLite would apply the log of a capture that was never closed to the file that replaces it. */
static void remove_side_files(const char *path)
{
	g_autofree char *log = g_strconcat(path, "-wal", NULL);
	g_autofree char *index = g_strconcat(path, "-shm", NULL);
	g_autofree char *lower = g_ascii_strdown(path, -1);
	if (unlink(index) == 0 || g_str_has_suffix(lower, ".hw"))
		unlink(log);
}

/* The file is whole whether or not this works, and some file systems refuse it. */
static void sync_directory_of(const char *path)
{
	g_autofree char *name = g_path_get_dirname(path);
	AUTO(close) int directory = open(name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	fsync(directory);
}

static int publish(struct atomic_file *atomic)
{
	if (fflush(atomic->file) != 0 || ferror(atomic->file))
		return errno ? -errno : -EIO;
	if (!atomic->path)
		return 0;

	/* Or a power cut could leave the name on an empty file. */
	if (fsync(fileno(atomic->file)) < 0)
		return -errno;

	/* A link cannot replace a file, so it takes a rename too. */
	if (atomic->is_nameless) {
		g_autofree char *self = g_strdup_printf("/proc/self/fd/%d", fileno(atomic->file));
		g_autofree char *temporary = temporary_path(atomic);
		if (linkat(AT_FDCWD, self, AT_FDCWD, temporary, AT_SYMLINK_FOLLOW) < 0)
			return -errno;
		atomic->temporary = MOVE(temporary);
	}

	remove_side_files(atomic->path);
	if (rename(atomic->temporary, atomic->path) < 0)
		return -errno;
	g_free(MOVE(atomic->temporary));
	sync_directory_of(atomic->path);
	return 0;
}

int atomic_file_publish(struct atomic_file *atomic, struct error *err)
{
	int rc = publish(atomic);
	return rc < 0 ? atomic_file_cannot_write(atomic->given_path, rc, err) : 0;
}
