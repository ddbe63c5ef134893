/* Threads that get in each other's way in the allocator. */
#include <malloc.h>
#include <pthread.h>

#include "workload.h"

#define TRADERS 8

static long rounds;

static void run_threads(void *(*const *bodies)(void *), size_t kinds, size_t count)
{
	pthread_t threads[1024];

	REQUIRE(count <= LENGTH(threads));
	for (size_t i = 0; i < count; i++)
		REQUIRE(pthread_create(&threads[i], NULL, bodies[i % kinds], (void *)i) == 0);
	for (size_t i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

/* Leaves a block on a shelf, and frees the one that some thread left there before. */
static void shelve(struct block block, unsigned *seed)
{
	static struct block shelves[64];
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	struct block *shelf = &shelves[rand_r(seed) % LENGTH(shelves)];

	pthread_mutex_lock(&lock);
	struct block old = *shelf;
	*shelf = block;
	pthread_mutex_unlock(&lock);
	if (old.address)
		release(old);
}

#define DEFINE_TRADER(n)                                                                           \
	FRAME static void *trader_##n(void *index)                                                 \
	{                                                                                          \
		unsigned seed = (uintptr_t)index;                                                  \
		size_t size = 100 * (n) + 24;                                                      \
		for (long i = 0; i < rounds; i++)                                                  \
			shelve(TRACK(malloc(size), size), &seed);                                  \
		return NULL;                                                                       \
	}

DEFINE_TRADER(0)
DEFINE_TRADER(1)
DEFINE_TRADER(2)
DEFINE_TRADER(3)
DEFINE_TRADER(4)
DEFINE_TRADER(5)
DEFINE_TRADER(6)
DEFINE_TRADER(7)

/* trade ROUNDS: each thread has its own size, and frees the others' blocks. */
static void trade(const long *args)
{
	static void *(*const traders[TRADERS])(void *) = {
		trader_0, trader_1, trader_2, trader_3, trader_4, trader_5, trader_6, trader_7,
	};
	rounds = args[0];
	run_threads(traders, TRADERS, TRADERS);
}

/* Too large for glibc's per-thread cache, so a freed address is there for any thread to take. */
#define SHARED_BYTES 1200

FRAME static void *mover(void *index)
{
	unsigned seed = (uintptr_t)index;

	for (long i = 0; i < rounds; i++) {
		struct block small = TRACK(malloc(SHARED_BYTES), SHARED_BYTES);
		untrack(small);
		shelve(TRACK(realloc(small.address, 5000), 5000), &seed);
	}
	return NULL;
}

FRAME static void *taker(void *index)
{
	unsigned seed = (uintptr_t)index;

	for (long i = 0; i < rounds; i++) {
		struct block block = TRACK(malloc(SHARED_BYTES), SHARED_BYTES);
		/* Keeping some shows up a block that was wrongly taken for freed. */
		if (i % 4)
			shelve(block, &seed);
	}
	return NULL;
}

/* race ROUNDS: some threads move blocks while others take the addresses that they leave. */
static void race(const long *args)
{
	static void *(*const racers[])(void *) = { mover, taker };

	mallopt(M_ARENA_MAX, 1);
	rounds = args[0];
	run_threads(racers, LENGTH(racers), 6);
}

static struct block handed_over[1024];

FRAME static void *producer(void *index)
{
	size_t number = (uintptr_t)index;
	char name[16];

	snprintf(name, sizeof(name), "producer-%u", (uint16_t)number);
	pthread_setname_np(pthread_self(), name);
	handed_over[number] = TRACK(malloc(10000 + number), 10000 + number);
	return NULL;
}

static void *consumer(void *index)
{
	(void)index;
	pthread_setname_np(pthread_self(), "consumer");
	for (size_t i = 0; i < LENGTH(handed_over) && handed_over[i].address; i++)
		release(handed_over[i]);
	return NULL;
}

/* hand_over THREADS: thread n allocates 10,000 + n bytes, and one more thread frees them all. */
static void hand_over(const long *args)
{
	static void *(*const bodies[])(void *) = { producer, consumer };

	run_threads(&bodies[0], 1, args[0]);
	run_threads(&bodies[1], 1, 1);
}

#define RUNNERS 4

FRAME static void *runner(void *index)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static pthread_cond_t passed = PTHREAD_COND_INITIALIZER;
	static struct block baton;
	static long turn;

	pthread_mutex_lock(&lock);
	for (long i = 0; i < rounds; i++, turn++) {
		while (turn % RUNNERS != (long)index)
			pthread_cond_wait(&passed, &lock);
		if (baton.address)
			release(baton);
		baton = TRACK(malloc(50000), 50000);
		pthread_cond_broadcast(&passed);
	}
	pthread_mutex_unlock(&lock);
	return NULL;
}

/* relay ROUNDS: threads take turns to free one block of 50,000 bytes and allocate the next. */
static void relay(const long *args)
{
	static void *(*const body)(void *) = runner;

	rounds = args[0];
	run_threads(&body, 1, RUNNERS);
}

FRAME static void *flooder(void *unused)
{
	for (;;)
		release(TRACK(malloc(64), 64));
	return unused;
}

/* flood THREADS: they allocate flat out until the program ends. */
static void flood(const long *args)
{
	for (long i = 0; i < args[0]; i++) {
		pthread_t thread;
		REQUIRE(pthread_create(&thread, NULL, flooder, NULL) == 0);
	}
}

int main(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "trade", trade }, { "race", race },	{ "hand_over", hand_over },
		{ "relay", relay }, { "flood", flood },
	};
	return serve(commands, LENGTH(commands), argc, argv);
}
