/* Patterns of use whose statistics are known beforehand. */
#include <sched.h>
#include <sys/mman.h>

#include "workload.h"

#define PAGE_BYTES 4096

/* linger COUNT MS: blocks of 100, 200... bytes live together for at least that long.
 * One more, of 1 byte, is freed at once, and one of 50 is kept. */
FRAME static void linger(const long *args)
{
	static struct block blocks[100];
	/* Volatile, so that the compiler cannot split the call site in two. */
	volatile long count = args[0];

	REQUIRE((size_t)count + 2 <= LENGTH(blocks));
	for (volatile long i = 0; i < count + 2; i++) {
		volatile size_t size = i == 0 ? 1 : i == 1 ? 50 : 100 * (i - 1);
		blocks[i] = TRACK(malloc(size), size);
		if (i == 0)
			release(blocks[i]);
	}
	usleep(args[1] * 1000);
	for (long i = 0; i < count; i++)
		release(blocks[2 + i]);
}

static void move_to_cpu(long cpu)
{
	cpu_set_t only;

	CPU_ZERO(&only);
	CPU_SET(cpu, &only);
	REQUIRE(sched_setaffinity(0, sizeof(only), &only) == 0);
}

/* travel FROM TO: one block is allocated on one CPU and freed on another. */
FRAME static void travel(const long *args)
{
	move_to_cpu(args[0]);
	struct block block = TRACK(malloc(64), 64);
	move_to_cpu(args[1]);
	release(block);
}

/* regrow FROM TO: one block is resized and kept. */
FRAME static void regrow(const long *args)
{
	REQUIRE(realloc(malloc(args[0]), args[1]));
}

FRAME static struct block small_one(size_t size)
{
	return TRACK(malloc(size), size);
}

FRAME static struct block large_one(size_t size)
{
	return TRACK(malloc(size), size);
}

/* alternate PAIRS SMALL LARGE: every other pair is freed. A size of 0 leaves that block out. */
static void alternate(const long *args)
{
	struct block (*const allocate[])(size_t) = { small_one, large_one };

	for (long i = 0; i < 2 * args[0]; i++) {
		size_t size = args[1 + i % 2];
		if (!size)
			continue;
		struct block block = allocate[i % 2](size);
		if (i / 2 % 2)
			release(block);
	}
}

/* fragment PAGES: fills that many pages with blocks, then frees all but one in each. */
FRAME static void fragment(const long *args)
{
	enum {
		PER_PAGE = 8,
		BYTES = PAGE_BYTES / PER_PAGE - 16
	};
	static struct block blocks[1 << 17];
	size_t count = args[0] * PER_PAGE;

	REQUIRE(count <= LENGTH(blocks));
	for (size_t i = 0; i < count; i++) {
		blocks[i] = TRACK(malloc(BYTES), BYTES);
		memset(blocks[i].address, 1, BYTES);
	}
	for (size_t i = 0; i < count; i++)
		if (i % PER_PAGE)
			release(blocks[i]);
}

/* map_directly BYTES */
FRAME static void map_directly(const long *args)
{
	void *memory =
		mmap(NULL, args[0], PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	REQUIRE(memory != MAP_FAILED);
	memset(memory, 1, args[0]);
}

int main(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "linger", linger },	  { "travel", travel },
		{ "regrow", regrow },	  { "alternate", alternate },
		{ "fragment", fragment }, { "map_directly", map_directly },
	};
	return serve(commands, LENGTH(commands), argc, argv);
}
