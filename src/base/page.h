/* base/page.h: the size of a page, in heapwatch and in its targets. */
#pragma once

#define PAGE_BYTES 4096ULL
