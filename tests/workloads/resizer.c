/* Holds a thread in the middle of realloc's copy, by a page that faults until it is let go. */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>

#include "workload.h"

#define PAGE_BYTES 4096
#define OLD_BYTES (64 << 10)
#define NEW_BYTES (96 << 10)

static struct block block;
static char *page;
static pthread_t resizer;
static sem_t may_begin, is_inside, may_go_on, is_done;

static void wait_for(sem_t *semaphore)
{
	while (sem_wait(semaphore))
		continue;
}

static void on_fault(int number)
{
	(void)number;
	sem_post(&is_inside);
	wait_for(&may_go_on);
	mprotect(page, PAGE_BYTES, PROT_READ | PROT_WRITE);
}

FRAME static void *grow(void *unused)
{
	wait_for(&may_begin);
	void *address = realloc(block.address, NEW_BYTES);
	untrack(block);
	block = TRACK(address, NEW_BYTES);
	sem_post(&is_done);
	for (;;)
		pause();
	return unused;
}

/* The second block leaves the first no room to grow in place. */
FRAME static void begin(const long *args)
{
	(void)args;
	block = TRACK(malloc(OLD_BYTES), OLD_BYTES);
	TRACK(malloc(OLD_BYTES), OLD_BYTES);
	page = (char *)(((uintptr_t)block.address + OLD_BYTES / 2) & -PAGE_BYTES);
	REQUIRE(mprotect(page, PAGE_BYTES, PROT_NONE) == 0);
	sem_post(&may_begin);
	wait_for(&is_inside);
}

static void finish(const long *args)
{
	(void)args;
	sem_post(&may_go_on);
	wait_for(&is_done);
}

int main(int argc, char **argv)
{
	static const struct command commands[] = { { "begin", begin }, { "finish", finish } };

	REQUIRE(sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = on_fault }, NULL) == 0);
	REQUIRE(pthread_create(&resizer, NULL, grow, NULL) == 0);
	return serve(commands, LENGTH(commands), argc, argv);
}
