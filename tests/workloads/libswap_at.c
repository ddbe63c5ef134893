/* Preloaded into heapwatch. At its first ptrace call after the descriptor $SWAP_PATH has come to
 * exist, this signals the process $SWAP_PID, and waits until that has put another file there. */
#include <dlfcn.h>
#include <signal.h>
#include <sys/stat.h>

#include "workload.h"

long ptrace(int request, pid_t pid, void *address, void *data);

long ptrace(int request, pid_t pid, void *address, void *data)
{
	static bool done;
	const char *path = getenv("SWAP_PATH"), *swapper = getenv("SWAP_PID");
	struct stat before, now;

	if (!done && path && swapper && stat(path, &before) == 0) {
		done = true;
		REQUIRE(kill((pid_t)strtol(swapper, NULL, 10), SIGUSR1) == 0);
		while (stat(path, &now) == 0 && now.st_ino == before.st_ino)
			usleep(1000);
	}
	return ((typeof(ptrace) *)dlsym(RTLD_NEXT, "ptrace"))(request, pid, address, data);
}
