/* Memory of the kinds that the list of the host's processes tells apart. */
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "workload.h"

#define STEP_BYTES (64 << 10)
#define STEP_US 20000

static void touch(long bytes, int sharing)
{
	void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
	REQUIRE(pages != MAP_FAILED);
	memset(pages, 1, bytes);
}

/* hold PRIVATE_MIB SHARED_MIB */
static void hold(const long *args)
{
	touch(args[0] << 20, MAP_PRIVATE);
	touch(args[1] << 20, MAP_SHARED);
}

static void *keep_growing(void *unused)
{
	for (;; usleep(STEP_US))
		touch(STEP_BYTES, MAP_SHARED);
	return unused;
}

/* Leaks shared memory from now on. */
static void grow(const long *args)
{
	pthread_t thread;

	(void)args;
	REQUIRE(pthread_create(&thread, NULL, keep_growing, NULL) == 0);
}

static void *stay(void *main_thread)
{
	pthread_join(*(pthread_t *)main_thread, NULL);
	print_ledger();
	for (;;)
		pause();
	return NULL;
}

/* The main thread leaves, and another replies. */
static void leave(const long *args)
{
	static pthread_t main_thread;
	pthread_t thread;

	(void)args;
	main_thread = pthread_self();
	REQUIRE(pthread_create(&thread, NULL, stay, &main_thread) == 0);
	syscall(SYS_exit, 0);
}

int main(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "hold", hold },
		{ "grow", grow },
		{ "leave", leave },
	};
	return serve(commands, LENGTH(commands), argc, argv);
}
