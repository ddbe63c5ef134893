/* Has an allocator of its own, under names that only --allocator can reveal. */
#include "workload.h"

void *pool_malloc(size_t size);
void pool_free(void *address);

static char pool[1 << 20];
static size_t used;
static void *volatile last_freed;

FRAME void *pool_malloc(size_t size)
{
	REQUIRE(size <= sizeof(pool) - used);
	used += size;
	return &pool[used - size];
}

FRAME void pool_free(void *address)
{
	REQUIRE(address);
	last_freed = address;
}

/* use COUNT SIZE: frees every other block. */
FRAME static void use(const long *args)
{
	for (long i = 0; i < args[0]; i++) {
		struct block block = TRACK(pool_malloc(args[1]), args[1]);
		if (i % 2) {
			untrack(block);
			pool_free(block.address);
		}
	}
}

int main(int argc, char **argv)
{
	static const struct command commands[] = { { "use", use } };
	return serve(commands, LENGTH(commands), argc, argv);
}
