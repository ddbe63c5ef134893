/* A service in which two things grow for ever, and three only look as if they might. */
#include <time.h>

#include "workload.h"

#define TICK_NS 2000000

/* The shape's bits choose between two forms of each behaviour. */
enum {
	LEAK_IN_BURSTS = 1,
	EVICT_AT_RANDOM = 2,
	VECTOR_COPIES = 4,
	CHURN_LINGERS = 8,
};

static long shape;
static unsigned seed;
static void *cache[20000];
static size_t cache_slots;

static size_t between(size_t least, size_t most)
{
	return least + rand_r(&seed) % (most - least + 1);
}

static void *touched(void *address, size_t size)
{
	REQUIRE(address);
	return memset(address, 1, size);
}

FRAME static void leak(long tick)
{
	/* Volatile here and below, so that the compiler keeps one call site. */
	volatile size_t count = between(0, 9) == 0;

	if (shape & LEAK_IN_BURSTS)
		count = tick % 150 == 0 ? between(10, 20) : 0;
	for (size_t i = 0; i < count; i++) {
		size_t size = between(200, 600);
		touched(malloc(size), size);
	}
}

FRAME static void warm_up(void)
{
	size_t size = between(1000, 9000);

	touched(malloc(size), size);
}

FRAME static void cache_put(size_t slot)
{
	size_t size = between(900, 1100);

	free(cache[slot]);
	cache[slot] = touched(malloc(size), size);
}

FRAME static void vector_push(void)
{
	static char *items;
	static size_t used, capacity;
	size_t item_bytes = between(100, 300);

	if (used + item_bytes > capacity) {
		capacity = capacity ? 2 * capacity : between(500, 1000);
		if (shape & VECTOR_COPIES) {
			char *old = items;
			items = touched(malloc(capacity), capacity);
			free(old);
		} else {
			items = touched(realloc(items, capacity), capacity);
		}
	}
	used += item_bytes;
}

FRAME static void churn(void)
{
	static void *in_flight[16];
	size_t slot = shape & CHURN_LINGERS ? between(0, LENGTH(in_flight) - 1) : 0;
	size_t size = between(16, 4000);

	free(in_flight[slot]);
	in_flight[slot] = touched(malloc(size), size);
}

/* prepare SHAPE SEED CACHE_SLOTS: fills the cache. */
static void prepare(const long *args)
{
	shape = args[0];
	seed = args[1];
	cache_slots = args[2];
	REQUIRE(cache_slots <= LENGTH(cache));
	for (size_t slot = 0; slot < cache_slots; slot++)
		cache_put(slot);
}

static void await_tick(struct timespec *due)
{
	due->tv_nsec += TICK_NS;
	due->tv_sec += due->tv_nsec / 1000000000;
	due->tv_nsec %= 1000000000;
	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, due, NULL);
}

/* advance TICKS OF_ALL: the next so many of a run, at once. */
FRAME static void advance(const long *args)
{
	static long tick;
	static volatile long warm_ticks;
	static size_t oldest;
	volatile int puts = 2, churns = 5;

	if (!tick)
		warm_ticks = between(args[1] / 8, args[1] / 3);
	for (long end = tick + args[0]; tick < end; tick++) {
		leak(tick);
		if (tick < warm_ticks)
			warm_up();
		for (int i = 0; i < puts; i++)
			cache_put((shape & EVICT_AT_RANDOM ? between(0, 1 << 30) : oldest++) %
				  cache_slots);
		vector_push();
		for (int i = 0; i < churns; i++)
			churn();
	}
}

/* work MS: keeps to the clock, so that a busy machine does not bend the curves. */
static void work(const long *args)
{
	long ticks = args[0] * 1000000 / TICK_NS;
	struct timespec due;

	clock_gettime(CLOCK_MONOTONIC, &due);
	for (long tick = 0; tick < ticks; tick++) {
		advance((const long[]){ 1, ticks });
		await_tick(&due);
	}
}

int main(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "prepare", prepare },
		{ "advance", advance },
		{ "work", work },
	};
	return serve(commands, LENGTH(commands), argc, argv);
}
