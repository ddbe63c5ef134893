#include "calls.h"

#include <jemalloc/jemalloc.h>

void call_extensions(size_t size)
{
	PAIR(mallocx(size, 0), size, dallocx(block, 0));
	PAIR(mallocx(size, MALLOCX_ZERO), size, sdallocx(block, size, 0));

	void *block = ALLOCATES(mallocx(size, 0), size);
	block = RESIZES(block, rallocx(block, 2 * size, 0), 2 * size);
	for (size_t wanted = 2 * size - 1; wanted < 8 * size; wanted *= 2)
		RESIZES(block, xallocx(block, wanted, 0, 0) >= wanted ? block : NULL, wanted);
	FREES(block, dallocx(block, 0));
}
