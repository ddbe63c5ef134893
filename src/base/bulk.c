#include "base/bulk.h"

#include <glib.h>
#include <sys/mman.h>
#include <sys/param.h>

/* Arrays are replaced by slightly larger ones, which would leave holes all over malloc's heap. */
#define MAPPED_BYTES (64UL << 10)
/* With 4 KiB pages. It is a multiple of any larger page, which needs huge ones less. */
#define HUGE_PAGE_BYTES (2UL << 20)

/* Recent kernels align a mapping of whole huge pages. What is never touched costs nothing. */
static size_t mapped_length(size_t bytes)
{
	return bytes < HUGE_PAGE_BYTES ? bytes : roundup(bytes, HUGE_PAGE_BYTES);
}

void *bulk_alloc(size_t bytes)
{
	if (bytes < MAPPED_BYTES)
		return g_malloc(bytes);

	void *memory = mmap(NULL, mapped_length(bytes), PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		g_error("out of memory; lower --max-memory");
	/* With small pages, a third of an event's time goes on TLB misses. */
	madvise(memory, bytes & ~(HUGE_PAGE_BYTES - 1), MADV_HUGEPAGE);
	return memory;
}

void bulk_free(void *memory, size_t bytes)
{
	if (bytes < MAPPED_BYTES)
		g_free(memory);
	else
		munmap(memory, mapped_length(bytes));
}
