/* Preloaded into heapwatch: kills it just before its Nth step that may change another process,
 * with N in KILL_AT. KILL_WITH may give another signal's number. */
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static void step(void)
{
	static long steps;
	const char *last = getenv("KILL_AT"), *with = getenv("KILL_WITH");

	if (last && __atomic_add_fetch(&steps, 1, __ATOMIC_RELAXED) == strtol(last, NULL, 10))
		kill(getpid(), with ? (int)strtol(with, NULL, 10) : SIGKILL);
}

long ptrace(long request, long tid, long address, long data);
long ptrace(long request, long tid, long address, long data)
{
	step();
	return syscall(SYS_ptrace, (int)request, (int)tid, address, data);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
ssize_t pwrite(int fd, const void *bytes, size_t length, off_t offset)
{
	step();
	return syscall(SYS_pwrite64, fd, bytes, length, offset);
}
