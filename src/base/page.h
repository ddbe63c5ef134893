/* base/page.h: the size of a page, in heapwatch and in its targets. The kernel chooses it. */
#pragma once
#include <stdint.h>

extern unsigned page_shift;

/* As a shift, so that dividing by it stays cheap. */
static inline uint64_t page_bytes(void)
{
	return UINT64_C(1) << page_shift;
}
