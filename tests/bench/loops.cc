/* The benchmark's tight loops. Each command takes the milliseconds to run for, and prints the
 * nanoseconds that one round took. */
#include <ctime>
#include <sys/syscall.h>

#include "workload.h"

namespace
{

long now_ns()
{
	timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

template <typename Round> FRAME double ns_per_round(long ms, Round round)
{
	const long batch = 1000;
	long began = now_ns();
	long rounds = 0;

	do {
		for (long i = 0; i < batch; i++)
			round();
		rounds += batch;
	} while (now_ns() - began < ms * 1000000);
	return (double)(now_ns() - began) / rounds;
}

/* The first pass fills caches, the allocator's and the profiler's. */
template <typename Round> void measure(long ms, Round round)
{
	for (volatile int pass = 0; pass < 2; pass++) {
		double ns = ns_per_round(pass ? ms : ms / 4, round);
		if (pass)
			dprintf(STDOUT_FILENO, "ns %.2f\n", ns);
	}
}

FRAME void pairs_below(long frames, long ms)
{
	if (frames)
		pairs_below(frames - 1, ms);
	else
		measure(ms, [] { free(malloc(64)); });
}

/* pair MS FRAMES: from that many frames further down. */
void pair(const long *args)
{
	pairs_below(args[1], args[0]);
}

void new_delete(const long *args)
{
	/* Called by name, because a compiler may leave out a new-expression. */
	measure(args[0], [] { operator delete(operator new(64), 64); });
}

void system_call(const long *args)
{
	measure(args[0], [] { syscall(SYS_getppid); });
}

} // namespace

int main(int argc, char **argv)
{
	static const command commands[] = {
		{ "pair", pair },
		{ "new_delete", new_delete },
		{ "system_call", system_call },
	};
	return serve(commands, LENGTH(commands), argc, argv);
}
