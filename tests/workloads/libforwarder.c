/* To preload: passes malloc and free on through pointers, as tracing and checking libraries do. */
#include <dlfcn.h>
#include <stddef.h>

void *malloc(size_t size);
void free(void *address);

static void *(*next_malloc)(size_t size);
static void (*next_free)(void *address);

void *malloc(size_t size)
{
	if (!next_malloc)
		next_malloc = dlsym(RTLD_NEXT, "malloc");
	return next_malloc(size);
}

void free(void *address)
{
	if (!next_free)
		next_free = dlsym(RTLD_NEXT, "free");
	next_free(address);
}
