#include "calls.h"

#include <pthread.h>
#include <sys/mman.h>

#include "workload.h"

#define PAGE_BYTES 4096

void calledBack(void);

FRAME void keep(void)
{
	void *volatile block = malloc(BLOCK_BYTES);
	REQUIRE(block);

	volatile char *page =
		mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	REQUIRE(page != MAP_FAILED);
	*page = 1;
}

FRAME void call_back(void)
{
	calledBack();
}

FRAME static void *thread_body(void *unused)
{
	calledBack();
	return unused;
}

FRAME void call_back_in_thread(void)
{
	pthread_t thread;

	REQUIRE(pthread_create(&thread, NULL, thread_body, NULL) == 0);
	pthread_join(thread, NULL);
}
