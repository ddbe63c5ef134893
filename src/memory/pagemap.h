/* memory/pagemap.h: which of a process's pages exist, from a descriptor of its /proc/PID/pagemap.
 * Asking makes no page, and swaps none in. Ranges are of whole pages. */
#pragma once
#include <glib.h>
#include <stdbool.h>

#include "base/span.h"

/* Bits of a page's entry. A page that was only read is the kernel's page of zeros, which is
 * present but not exclusive. */
#define PAGEMAP_PRESENT (1ULL << 63)
#define PAGEMAP_SWAPPED (1ULL << 62)
#define PAGEMAP_FILE (1ULL << 61)  /* or shared memory */
#define PAGEMAP_GUARD (1ULL << 58) /* since Linux 6.15; it passes for swapped too */
#define PAGEMAP_EXCLUSIVE (1ULL << 56)
#define PAGEMAP_EXISTS (PAGEMAP_PRESENT | PAGEMAP_SWAPPED)

/* The entries of `count` pages from `start` on. False if some could not be read; those are 0. */
bool pagemap_read(int pagemap, uint64_t start, size_t count, uint64_t *entries);

/* Pages that are not present are swapped. */
enum pages_state {
	PAGES_PRESENT = 1,
	PAGES_OF_FILE = 2, /* or of shared memory */
	PAGES_HUGE = 4,
	PAGES_MAY_BE_ZERO = 8, /* the page of zeros, or ones that are shared since a fork */
};

struct pagemap_search {
	int pagemap;
	bool is_quick;	 /* it takes no time for address space that has no pages */
	bool knows_huge; /* and then no state has PAGES_MAY_BE_ZERO either */
	uint64_t zero_frame;
};

struct pagemap_search pagemap_search_begin(int pagemap);

typedef bool pagemap_visitor(struct span pages, unsigned state, void *context); /* false to stop */

/* Visits the pages that exist, in rising order, but not the page of zeros. No request holds the
 * process's lock on its mappings for long. False if it was stopped, or the range cannot be read. */
bool pagemap_search(const struct pagemap_search *search, struct span range, pagemap_visitor *visit,
		    void *context);
