/* base/page.h: the size of a page, in heapwatch and in its targets. The kernel chooses it. */
#pragma once
#include <stdint.h>

extern unsigned page_shift;

/* As a shift, so that dividing by it stays cheap. */
static inline uint64_t page_bytes(void)
{
	return UINT64_C(1) << page_shift;
}

/* What one page of eight-byte entries in a page table covers. */
static inline uint64_t huge_page_bytes(void)
{
	return page_bytes() * (page_bytes() / 8);
}
