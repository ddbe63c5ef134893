/* Preloaded into heapwatch: once that has asked for KILL_AFTER bytes of files and memory, kills the
 * process KILL_PID and waits for its end. With no such process, heapwatch stops itself. */
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/pidfd.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
ssize_t pread(int fd, void *bytes, size_t length, off_t offset)
{
	static size_t asked_bytes;
	const char *pid = getenv("KILL_PID"), *after = getenv("KILL_AFTER");
	size_t before = __atomic_fetch_add(&asked_bytes, length, __ATOMIC_RELAXED);
	bool is_due = after && strtoul(after, NULL, 10) - before < length;

	if (is_due && !pid)
		raise(SIGSTOP);
	if (is_due && pid) {
		struct pollfd target = { pidfd_open((pid_t)strtol(pid, NULL, 10), 0), POLLIN, 0 };
		pidfd_send_signal(target.fd, SIGKILL, NULL, 0);
		poll(&target, 1, -1);
	}
	return syscall(SYS_pread64, fd, bytes, length, offset);
}
