/* Preloaded into heapwatch: names each file that the control thread or a tracer opens for reading
 * or writing while the process in STOPPED_PID is traced. With TELL_READS, it gives the size of each
 * pread too. */
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_traced(void)
{
	char path[64], status[1024] = "";
	snprintf(path, sizeof(path), "/proc/%s/status", getenv("STOPPED_PID") ?: "");
	int fd = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY);
	bool is_read = read(fd, status, sizeof(status) - 1) > 0;
	close(fd);
	return is_read && !strstr(status, "TracerPid:\t0\n");
}

static bool is_in_stop(void)
{
	char thread[16] = "";

	prctl(PR_GET_NAME, thread);
	return (strcmp(thread, "control") == 0 || strcmp(thread, "tracer") == 0) && is_traced();
}

static int open_and_tell(int directory, const char *name, int flags, va_list rest)
{
	bool has_mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
	int fd = (int)syscall(SYS_openat, directory, name, flags, has_mode ? va_arg(rest, int) : 0);
	char link[64], path[256] = "";

	if (fd < 0 || flags & O_PATH || !is_in_stop())
		return fd;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (readlink(link, path, sizeof(path) - 1) > 0)
		dprintf(STDERR_FILENO, "during a stop: %s\n", path);
	return fd;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
int openat(int directory, const char *name, int flags, ...)
{
	va_list rest;
	va_start(rest, flags);
	int fd = open_and_tell(directory, name, flags, rest);
	va_end(rest);
	return fd;
}

int open(const char *name, int flags, ...)
{
	va_list rest;
	va_start(rest, flags);
	int fd = open_and_tell(AT_FDCWD, name, flags, rest);
	va_end(rest);
	return fd;
}

ssize_t pread(int fd, void *bytes, size_t length, off_t offset)
{
	if (getenv("TELL_READS") && is_in_stop())
		dprintf(STDERR_FILENO, "read in a stop: %zu\n", length);
	return syscall(SYS_pread64, fd, bytes, length, offset);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
