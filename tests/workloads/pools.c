/* Takes its memory from places that heapwatch does not judge, beside some calls of malloc. */
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>

#include "workload.h"

#define BLOCK_BYTES 4000
#define MIB (1L << 20)

static char *next;
static void *volatile kept;

static void *map(size_t bytes)
{
	void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	REQUIRE(start != MAP_FAILED);
	return start;
}

/* Where from: 0 a large reservation, 1 a mapping for each MiB, 2 the break. */
FRAME static void *pool_alloc(long source)
{
	static long left;

	if (left < BLOCK_BYTES) {
		left = source ? MIB : 1024 * MIB;
		next = source == 2 ? sbrk(left) : map(left);
	}
	left -= BLOCK_BYTES;
	return (next += BLOCK_BYTES) - BLOCK_BYTES;
}

/* MIB, SOURCE */
static void lose_from_pool(const long *args)
{
	for (long i = 0; i < args[0] * MIB / BLOCK_BYTES; i++)
		memset(pool_alloc(args[1]), 1, BLOCK_BYTES);
}

/* MIB */
FRAME static void fill_table(const long *args)
{
	kept = memset(map(args[0] * MIB), 1, args[0] * MIB);
}

static sem_t is_deep;

__attribute__((noreturn)) static void *go_deep(void *argument)
{
	char frame[6 * MIB];
	kept = memset(frame, 1, sizeof(frame));
	kept = argument;
	sem_post(&is_deep);
	for (;;)
		pause();
}

/* THREADS, which stay */
static void fill_stacks(const long *args)
{
	pthread_attr_t attributes;
	pthread_t thread;

	sem_init(&is_deep, 0, 0);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 64 * MIB);
	for (long i = 0; i < args[0]; i++) {
		REQUIRE(pthread_create(&thread, &attributes, go_deep, NULL) == 0);
		sem_wait(&is_deep);
	}
}

/* COUNT, BYTES */
FRAME static void churn(const long *args)
{
	for (long i = 0; i < args[0]; i++)
		release(TRACK(malloc(args[1]), args[1]));
}

/* COUNT, BYTES */
FRAME static void lose(const long *args)
{
	for (long i = 0; i < args[0]; i++)
		TRACK(malloc(args[1]), args[1]);
}

int main(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "pool", lose_from_pool }, { "table", fill_table }, { "stacks", fill_stacks },
		{ "churn", churn },	    { "lose", lose },
	};
	return serve(commands, LENGTH(commands), argc, argv);
}
