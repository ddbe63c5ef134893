/* Blocks that come while older ones go. As in most programs, a slot is not cleared when its block
 * is freed. */
#include "workload.h"

#define JOB_BYTES 2000
#define NOTE_BYTES 48
#define SCRATCH_BYTES 50000

/* Volatile, so that they are kept in memory as they are written here. */
static void *volatile queue[8192];
static void *volatile latest;
static size_t first, end;

#define FILLED(size) filled(malloc(size), size)

static void *filled(void *address, size_t size)
{
	REQUIRE(address);
	return memset(address, 1, size);
}

static void push(void *block)
{
	REQUIRE(end < LENGTH(queue));
	queue[end++] = block;
}

static void finish_oldest(void)
{
	REQUIRE(first < end);
	free(queue[first++]);
}

/* submit IN OUT: so many jobs join the queue, and so many leave it. */
FRAME static void submit(const long *args)
{
	for (long i = 0; i < args[0]; i++) {
		push(FILLED(JOB_BYTES));
		if (i < args[1])
			finish_oldest();
	}
}

/* spike COUNT: queues small notes, and leaves free memory between them. */
static void spike(const long *args)
{
	void **scratch = NULL;

	for (long i = 0; i < args[0]; i++) {
		push(FILLED(NOTE_BYTES));
		if (i % 16 == 0) {
			void **more = FILLED(SCRATCH_BYTES);
			*more = scratch;
			scratch = more;
		}
	}
	push(FILLED(JOB_BYTES)); /* keeps the heap from being trimmed */
	for (void **next; scratch; scratch = next) {
		next = *scratch;
		free(scratch);
	}
}

/* lose COUNT: for each block that leaves the queue, one of a job's size is lost. */
FRAME static void lose(const long *args)
{
	for (long i = 0; i < args[0]; i++) {
		latest = FILLED(JOB_BYTES);
		finish_oldest();
	}
}

/* refill COUNT: the queue is a ring, and its oldest slots get new jobs. */
FRAME static void refill(const long *args)
{
	for (long i = 0; i < args[0]; i++) {
		size_t slot = first++ % end;
		free(queue[slot]);
		queue[slot] = FILLED(JOB_BYTES);
	}
}

/* append COUNT BYTES: one buffer gets that much longer, so many times. */
FRAME static void append(const long *args)
{
	static char *buffer;
	static size_t length;

	for (long i = 0; i < args[0]; i++, length += args[1]) {
		buffer = realloc(buffer, length + args[1]);
		REQUIRE(buffer);
		filled(buffer + length, args[1]);
	}
}

/* Named as Lua's is, whose blocks a garbage collector frees. */
FRAME static void *luaM_malloc_(void)
{
	return latest = FILLED(JOB_BYTES);
}

/* script COUNT: so many objects are made, and no collection comes. */
FRAME static void script(const long *args)
{
	for (long i = 0; i < args[0]; i++)
		push(luaM_malloc_());
}

int main(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "submit", submit }, { "spike", spike },   { "lose", lose },
		{ "refill", refill }, { "append", append }, { "script", script },
	};
	return serve(commands, LENGTH(commands), argc, argv);
}
