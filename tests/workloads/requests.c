/* A thread for each request, which leaks into room that an earlier peak left free. */
#include <pthread.h>
#include <sys/stat.h>

#include "workload.h"

#define BLOCK_BYTES 2000
#define PEAK_BLOCKS 5000

static void in_thread(void *(*work)(void *))
{
	pthread_t thread;
	REQUIRE(pthread_create(&thread, NULL, work, NULL) == 0);
	REQUIRE(pthread_join(thread, NULL) == 0);
}

FRAME static void leak(void)
{
	memset(TRACK(malloc(BLOCK_BYTES), BLOCK_BYTES).address, 1, BLOCK_BYTES);
}

FRAME static void *reach_peak(void *unused)
{
	static struct block blocks[PEAK_BLOCKS];

	for (size_t i = 0; i < LENGTH(blocks); i++) {
		blocks[i] = TRACK(malloc(BLOCK_BYTES), BLOCK_BYTES);
		memset(blocks[i].address, 1, BLOCK_BYTES);
	}
	leak(); /* keeps the heap from shrinking */
	for (size_t i = 0; i < LENGTH(blocks); i++)
		release(blocks[i]);
	return unused;
}

FRAME static void *handle_request(void *unused)
{
	release(TRACK(malloc(64), 64));
	leak();
	return unused;
}

/* A join returns before the kernel has finished with the thread. */
static void wait_until_alone(void)
{
	struct stat tasks;

	while (stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink > 3)
		usleep(1000);
}

static void peak(const long *args)
{
	(void)args;
	in_thread(reach_peak);
}

/* handle COUNT PAUSE_US */
static void handle(const long *args)
{
	for (long i = 0; i < args[0]; i++) {
		in_thread(handle_request);
		usleep(args[1]);
	}
	wait_until_alone();
}

static pthread_barrier_t all_started;

FRAME static void *handle_detached(void *unused)
{
	pthread_detach(pthread_self());
	release(TRACK(malloc(64), 64));
	pthread_barrier_wait(&all_started);
	return unused;
}

/* burst COUNT: more detached threads end than glibc keeps stacks for. */
static void burst(const long *args)
{
	pthread_barrier_init(&all_started, NULL, args[0]);
	for (long i = 0; i < args[0]; i++) {
		pthread_t thread;
		REQUIRE(pthread_create(&thread, NULL, handle_detached, NULL) == 0);
	}
	wait_until_alone();
}

int main(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "peak", peak },
		{ "handle", handle },
		{ "burst", burst },
	};
	return serve(commands, LENGTH(commands), argc, argv);
}
