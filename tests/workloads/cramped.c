/* Leaves the gate little room, or does not leave its mappings alone. */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "workload.h"

#define PAGE_BYTES 4096
#define NOBODY 65534

/* limit RESOURCE BYTES */
static void limit(const long *args)
{
	REQUIRE(setrlimit(args[0], &(struct rlimit){ args[1], args[1] }) == 0);
}

/* lock FLAGS: calls mlockall, as a user who may not exceed the limit. */
static void lock(const long *args)
{
	REQUIRE(setuid(NOBODY) == 0 && mlockall(args[0]) == 0);
}

/* take BYTES */
FRAME static void take(const long *args)
{
	release(TRACK(malloc(args[0]), args[0]));
}

/* fragment SPARE: makes all but so many of the mappings that it may have. */
static void fragment(const long *args)
{
	const size_t pages = 1UL << 22;
	char *space = mmap(NULL, pages * PAGE_BYTES, PROT_NONE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	size_t page = 1;

	while (page < pages && mprotect(space + page * PAGE_BYTES, PAGE_BYTES, PROT_READ) == 0)
		page += 2;
	REQUIRE(page < pages && errno == ENOMEM);
	REQUIRE(munmap(space, args[0] * PAGE_BYTES) == 0);
}

/* swap_file NUMBER: starts a process that shares the descriptors. At SIGUSR1 it puts $VICTIM, which
 * is open only for reading, in the place of that one, the lowest that is free. */
static void swap_file(const long *args)
{
	int victim = open(getenv("VICTIM") ?: "", O_RDONLY), signal;
	int kept = fcntl(victim, F_DUPFD, args[0] + 1);
	sigset_t wanted;

	sigemptyset(&wanted);
	sigaddset(&wanted, SIGUSR1);
	REQUIRE(victim == args[0] && close(victim) == 0 && !sigprocmask(SIG_BLOCK, &wanted, NULL));
	long child = syscall(SYS_clone, CLONE_FILES, 0, 0, 0, 0);
	REQUIRE(child >= 0);
	if (child)
		return;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	_exit(sigwait(&wanted, &signal) || dup2(kept, victim) < 0);
}

/* overwrite ADDRESS BYTES: maps its own data there. */
static void overwrite(const long *args)
{
	char *data = mmap((void *)args[0], args[1], PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
	REQUIRE(data != MAP_FAILED);
	memset(data, 1, args[1]);
}

/* verify ADDRESS BYTES */
static void verify(const long *args)
{
	for (long i = 0; i < args[1]; i++)
		REQUIRE(((const char *)args[0])[i] == 1);
}

/* imitate ADDRESS: maps a page with the flags of a gate's tables. */
static void imitate(const long *args)
{
	char *page = mmap((void *)args[0], PAGE_BYTES, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);
	REQUIRE(page != MAP_FAILED && madvise(page, PAGE_BYTES, MADV_WIPEONFORK) == 0);
	madvise(page, PAGE_BYTES, MADV_NOHUGEPAGE); /* a kernel without them refuses */
}

int main(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "limit", limit },	  { "lock", lock },	      { "take", take },
		{ "fragment", fragment }, { "swap_file", swap_file }, { "overwrite", overwrite },
		{ "verify", verify },	  { "imitate", imitate },
	};
	return serve(commands, LENGTH(commands), argc, argv);
}
