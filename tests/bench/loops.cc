/* The benchmark's tight loops. A loop takes the milliseconds to run for, and prints the
 * nanoseconds that one round took. */
#include <csignal>
#include <ctime>
#include <malloc.h>
#include <pthread.h>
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

/* turnover MS: each free is of another address. */
void turnover(const long *args)
{
	static void *blocks[1 << 16];
	static uint16_t next;

	for (void *&block : blocks)
		block = malloc(64);
	measure(args[0], [] {
		free(blocks[next]);
		blocks[next++] = malloc(64);
	});
}

/* hoard COUNT: keeps blocks that are all but certain to be sampled, at scattered addresses. Only
 * their headers are touched. */
void hoard(const long *args)
{
	REQUIRE(mallopt(M_MMAP_MAX, 0));
	for (long i = 0; i < args[0]; i++)
		REQUIRE(malloc((4 << 20) + i * 40503 % (1 << 20)));
}

void *allocate_for_ever(void *)
{
	for (;;)
		free(malloc(64));
}

void *sleep_for_ever(void *)
{
	for (;;)
		pause();
}

/* threads COUNT BUSY */
void threads(const long *args)
{
	pthread_t thread;
	for (long i = 0; i < args[0]; i++)
		REQUIRE(!pthread_create(&thread, nullptr,
					i < args[1] ? allocate_for_ever : sleep_for_ever, nullptr));
}

void two_threads(const long *args)
{
	const long one_busy[] = { 1, 1 };
	threads(one_busy);
	pair(args);
}

/* instructions: steps through pairs with the trap flag, which needs no hardware counter. The
 * shortest is one that was not sampled. */
void instructions(const long *)
{
	static volatile long steps;
	long fewest = INT32_MAX;

	signal(SIGTRAP, [](int) { steps = steps + 1; });
	for (int i = 0; i < 1000; i++)
		free(malloc(64));
	for (int i = 0; i < 10; i++) {
		steps = 0;
		asm volatile("pushf\n orq $0x100, (%%rsp)\n popf" ::: "cc");
		free(malloc(64));
		asm volatile("pushf\n andq $~0x100, (%%rsp)\n popf" ::: "cc");
		fewest = steps < fewest ? steps : fewest;
	}
	dprintf(STDOUT_FILENO, "instructions %ld\n", fewest);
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
		{ "turnover", turnover },
		{ "hoard", hoard },
		{ "threads", threads },
		{ "two_threads", two_threads },
		{ "instructions", instructions },
		{ "system_call", system_call },
	};
	return serve(commands, LENGTH(commands), argc, argv);
}
