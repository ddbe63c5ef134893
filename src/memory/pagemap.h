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
#define PAGEMAP_FILE (1ULL << 61) /* or shared memory */
#define PAGEMAP_EXCLUSIVE (1ULL << 56)
#define PAGEMAP_EXISTS (PAGEMAP_PRESENT | PAGEMAP_SWAPPED)

/* The entries of `count` pages from `start` on. False if some could not be read; those are 0. */
bool pagemap_read(int pagemap, uint64_t start, size_t count, uint64_t *entries);

/* Appends a struct span for each run of pages that are all present or all swapped. It may leave
 * out the page of zeros. False, with errno set, if the range cannot be read. */
bool pagemap_find_runs(int pagemap, struct span range, bool with_file_pages, GArray *runs);
