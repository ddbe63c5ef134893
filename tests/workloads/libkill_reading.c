/* Preloaded into heapwatch: kills the process KILL_PID, and waits for its end. That is once
 * heapwatch has asked for KILL_AFTER bytes of files and memory, or when it has opened a process's
 * maps while the file KILL_AT_MAPS exists. With no KILL_PID, heapwatch stops itself. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/syscall.h>
#include <unistd.h>

static void kill_target(void)
{
	const char *pid = getenv("KILL_PID");
	if (!pid) {
		raise(SIGSTOP);
		return;
	}
	struct pollfd target = { pidfd_open((pid_t)strtol(pid, NULL, 10), 0), POLLIN, 0 };
	if (pidfd_send_signal(target.fd, SIGKILL, NULL, 0) == 0)
		poll(&target, 1, -1);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
ssize_t pread(int fd, void *bytes, size_t length, off_t offset)
{
	static size_t asked_bytes;
	const char *after = getenv("KILL_AFTER");
	size_t before = __atomic_fetch_add(&asked_bytes, length, __ATOMIC_RELAXED);

	if (after && strtoul(after, NULL, 10) - before < length)
		kill_target();
	return syscall(SYS_pread64, fd, bytes, length, offset);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int openat(int directory_fd, const char *name, int flags, ...)
{
	const char *trigger = getenv("KILL_AT_MAPS");
	va_list rest;

	va_start(rest, flags);
	int fd = (int)syscall(SYS_openat, directory_fd, name, flags,
			      __OPEN_NEEDS_MODE(flags) ? va_arg(rest, mode_t) : 0);
	va_end(rest);
	if (trigger && strcmp(name, "maps") == 0 && access(trigger, F_OK) == 0)
		kill_target();
	return fd;
}
