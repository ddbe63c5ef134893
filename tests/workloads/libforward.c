/* Preloaded: functions that end in a jump through a pointer, to code in this file or another. */
#include <dlfcn.h>

#include "workload.h"

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved. */

static void *(*next_malloc)(size_t), *(*next_realloc)(void *, size_t);
static void (*next_free)(void *);

FRAME static void *clear_block(size_t count, size_t size)
{
	void *block = next_malloc(count * size);
	return block ? memset(block, 0, count * size) : NULL;
}

static char pool[16 << 20] __attribute__((aligned(4096)));

FRAME static void *take_from_pool(size_t size)
{
	static size_t used;
	used += (size + 4095) & -4096;
	return used <= sizeof(pool) ? pool + sizeof(pool) - used : NULL;
}

FRAME static void *take_unaligned(size_t size)
{
	static size_t used;
	used += size;
	return used <= sizeof(pool) ? pool + used - size : NULL;
}

static void *(*volatile chosen_calloc)(size_t, size_t) = clear_block;
static void *(*volatile chosen_valloc)(size_t) = take_from_pool;

__attribute__((constructor)) static void look_up(void)
{
	next_malloc = dlsym(RTLD_NEXT, "malloc");
	next_realloc = dlsym(RTLD_NEXT, "realloc");
	next_free = dlsym(RTLD_NEXT, "free");
	if (getenv("CHOOSE_AT_RUN_TIME"))
		chosen_valloc = take_unaligned;
}

void *malloc(size_t size)
{
	if (!next_malloc)
		look_up();
	return next_malloc(size);
}

void *realloc(void *block, size_t size)
{
	if (size > PTRDIFF_MAX)
		return NULL;
	return next_realloc(block, size);
}

void *calloc(size_t count, size_t size)
{
	if (!next_malloc)
		look_up();
	return chosen_calloc(count, size);
}

void *valloc(size_t size)
{
	return chosen_valloc(size);
}

void free(void *block)
{
	if ((uintptr_t)block - (uintptr_t)pool >= sizeof(pool))
		next_free(block);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
