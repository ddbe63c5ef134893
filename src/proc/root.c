#include "proc/root.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/cleanup.h"

int root_open(int root_fd, const char *path)
{
	struct open_how how = {
		.flags = O_PATH | O_CLOEXEC,
		.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
	};
	AUTO(close) int path_fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
	return path_fd < 0 ? -errno : root_reopen(path_fd);
}

int root_reopen(int path_fd)
{
	struct stat status;
	if (fstat(path_fd, &status) < 0)
		return -errno;
	/* Files in /proc claim to be regular and empty, and reading some of them blocks. */
	if (!S_ISREG(status.st_mode) || status.st_size == 0)
		return -EINVAL;

	/* O_NONBLOCK, or a lease on the file would hold the open up. */
	g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", path_fd);
	int fd = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	return fd < 0 ? -errno : fd;
}
