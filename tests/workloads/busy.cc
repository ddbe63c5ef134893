/* Threads that allocate as fast as they can, and give up if any block is not as they left it. */
#include <atomic>
#include <new>
#include <pthread.h>

#include "workload.h"

struct worker {
	pthread_t thread;
	long index;
	std::atomic<long> rounds;
};

static worker workers[64];
static long worker_count;
static long round_limit;
static std::atomic<bool> stopping;

static void check(const void *block, size_t size, unsigned char fill)
{
	for (size_t i = 0; i < size; i++)
		REQUIRE(static_cast<const unsigned char *>(block)[i] == fill);
}

FRAME static void use_c(size_t size, unsigned char fill)
{
	void *block = calloc(1, size);
	check(block, size, 0);
	memset(block, fill, size);
	block = realloc(block, size * 3);
	check(block, size, fill);
	free(block);
}

FRAME static void use_operators(size_t size, unsigned char fill)
{
	char *block = new char[size];
	memset(block, fill, size);
	use_c(size, ~fill);
	check(block, size, fill);
	delete[] block;
}

FRAME static void fail_to_allocate()
{
	static volatile size_t huge = SIZE_MAX / 4;
	try {
		operator delete[](operator new[](huge));
	} catch (const std::bad_alloc &) {
		return;
	}
	give_up(__LINE__, "new did not throw");
}

static void *mixed_work(void *argument)
{
	worker *self = static_cast<worker *>(argument);
	for (long round = 0; !stopping; self->rounds = ++round) {
		use_operators(1 + (round * 37 + self->index) % 200, round);
		if (round % 256 == 0)
			fail_to_allocate();
	}
	return nullptr;
}

/* The stack is as deep as the block is large, so the pieces of two events cannot mix unnoticed. */
FRAME static void descend(long depth, size_t size)
{
	if (depth > 1)
		descend(depth - 1, size);
	else
		release(TRACK(malloc(size), size));
}

static void *counted_work(void *argument)
{
	worker *self = static_cast<worker *>(argument);
	for (long round = 0; round < round_limit; round++)
		descend(self->index + 1, self->index + 1);
	return nullptr;
}

static void start_workers(long count, void *(*work)(void *))
{
	REQUIRE((size_t)count <= LENGTH(workers));
	worker_count = count;
	for (long i = 0; i < count; i++) {
		workers[i].index = i;
		REQUIRE(pthread_create(&workers[i].thread, nullptr, work, &workers[i]) == 0);
	}
}

/* start THREADS */
static void start(const long *args)
{
	start_workers(args[0], mixed_work);
}

/* progress ROUNDS: answers once every thread has done that many more. */
static void progress(const long *args)
{
	for (long i = 0; i < worker_count; i++)
		for (long goal = workers[i].rounds + args[0]; workers[i].rounds < goal;)
			usleep(1000);
}

static void stop(const long *)
{
	stopping = true;
	for (long i = 0; i < worker_count; i++)
		REQUIRE(pthread_join(workers[i].thread, nullptr) == 0);
}

/* race THREADS ROUNDS: thread N allocates blocks of N bytes, from N calls deep. */
static void race(const long *args)
{
	round_limit = args[1];
	start_workers(args[0], counted_work);
	stop(args);
}

int main(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "start", start },
		{ "progress", progress },
		{ "stop", stop },
		{ "race", race },
	};
	return serve(commands, LENGTH(commands), argc, argv);
}
