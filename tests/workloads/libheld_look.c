/* Preloaded into heapwatch: for as long as the file in HOLD_LOOKS exists, a look gets no further
 * than the first file that it opens, and says so once. */
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_held(void)
{
	char thread[16] = "";

	prctl(PR_GET_NAME, thread);
	return (strcmp(thread, "looker") == 0 || strcmp(thread, "inspector") == 0) &&
	       access(getenv("HOLD_LOOKS") ?: "", F_OK) == 0;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int openat(int directory, const char *name, int flags, ...)
{
	va_list rest;
	va_start(rest, flags);
	int mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, int) : 0;
	va_end(rest);

	if (is_held()) {
		dprintf(STDERR_FILENO, "a look is held\n");
		while (is_held())
			usleep(2000);
	}
	return (int)syscall(SYS_openat, directory, name, flags, mode);
}
