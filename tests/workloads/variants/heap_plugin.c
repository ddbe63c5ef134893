/* A library with an allocator, which can be unloaded. Each build of it has other code. */
#include <stddef.h>

void *malloc(size_t size);
void free(void *address);

static char pool[1 << 16];
static size_t used;
static void *volatile last_freed;

void *malloc(size_t size)
{
	if (size > sizeof(pool) - used)
		return NULL;
	used += size;
	return &pool[used - size];
}

void free(void *address)
{
	last_freed = address;
}
