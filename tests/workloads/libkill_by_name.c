/* Preloaded into heapwatch: kills a process whose name ends in "-killN" when the control thread has
 * read its status N times, and waits for its end. One such process at a time. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
ssize_t read(int fd, void *bytes, size_t length)
{
	static __thread long latest_pid, readings;
	ssize_t got = syscall(SYS_read, fd, bytes, length);
	char thread[16] = "", text[256] = "";

	if (got < (ssize_t)sizeof(text) || memcmp(bytes, "Name:", strlen("Name:")) != 0)
		return got;
	memcpy(text, bytes, sizeof(text) - 1);
	prctl(PR_GET_NAME, thread);

	const char *mark = strstr(text, "-kill"), *id = strstr(text, "Tgid:");
	if (!mark || !id || strcmp(thread, "control") != 0)
		return got;

	long pid = strtol(id + strlen("Tgid:"), NULL, 10);
	readings = pid == latest_pid ? readings + 1 : 1;
	latest_pid = pid;
	if (readings == strtol(mark + strlen("-kill"), NULL, 10)) {
		struct pollfd target = { pidfd_open((pid_t)pid, 0), POLLIN, 0 };
		if (pidfd_send_signal(target.fd, SIGKILL, NULL, 0) == 0)
			poll(&target, 1, -1);
		close(target.fd);
	}
	return got;
}
