/* Allocates on a stack whose pages keep leaving the page tables, as when the kernel moves them. */
#include <pthread.h>
#include <sys/mman.h>

#include "workload.h"

#define STACK_BYTES (256 << 10)

static bool is_done;

FRAME static void keep(long count)
{
	for (long i = 0; i < count; i++)
		TRACK(malloc(32), 32);
}

/* glibc's realloc goes on in malloc for this. */
FRAME static void keep_resized(long count)
{
	for (long i = 0; i < count; i++)
		TRACK(realloc(NULL, 48), 48);
}

static void *run(void *count)
{
	keep(*(const long *)count);
	keep_resized(*(const long *)count);
	__atomic_store_n(&is_done, true, __ATOMIC_RELEASE);
	return NULL;
}

/* allocate COUNT. The pages are shared, so they keep their contents. */
static void allocate(const long *args)
{
	void *stack =
		mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pthread_attr_t attributes;
	pthread_t thread;

	REQUIRE(stack != MAP_FAILED);
	pthread_attr_init(&attributes);
	pthread_attr_setstack(&attributes, stack, STACK_BYTES);
	REQUIRE(pthread_create(&thread, &attributes, run, (void *)args) == 0);
	while (!__atomic_load_n(&is_done, __ATOMIC_ACQUIRE))
		REQUIRE(madvise(stack, STACK_BYTES, MADV_DONTNEED) == 0);
	pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
	static const struct command commands[] = { { "allocate", allocate } };
	return serve(commands, LENGTH(commands), argc, argv);
}
