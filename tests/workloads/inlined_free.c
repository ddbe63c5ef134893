/* An allocator whose free the compiler has copied into the caller, as link-time optimisation does.
 */
#include "workload.h"

#define BLOCK_BYTES 64

void *pool_malloc(size_t size);
void pool_free(void *address);

static char pool[1024][BLOCK_BYTES];
static size_t used;
/* Numbers, so that a scan finds no pointer to a free block. */
static size_t free_places[LENGTH(pool)], free_count;

FRAME void *pool_malloc(size_t size)
{
	REQUIRE(size <= BLOCK_BYTES && used < LENGTH(pool));
	return pool[free_count ? free_places[--free_count] : used++];
}

__attribute__((always_inline)) inline void pool_free(void *address)
{
	free_places[free_count++] = (char(*)[BLOCK_BYTES])address - pool;
}

/* use COUNT: allocates that many blocks, and frees them. */
FRAME static void use(const long *args)
{
	static void *blocks[LENGTH(pool)];

	for (long i = 0; i < args[0]; i++)
		blocks[i] = pool_malloc(BLOCK_BYTES);
	for (long i = 0; i < args[0]; i++) {
		pool_free(blocks[i]);
		blocks[i] = NULL;
	}
}

int main(int argc, char **argv)
{
	static const struct command commands[] = { { "use", use } };
	return serve(commands, LENGTH(commands), argc, argv);
}
