#include "heap/large_array.h"

#include <glib.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/page.h"

#define LEAST_BYTES (8 << 20)
#define HEADER_BYTES 64 /* more than malloc's */

/* The kernel aligns a mapping of whole huge pages, and so keeps those when malloc moves it. */
static size_t rounded(size_t size_bytes)
{
	if (size_bytes < LEAST_BYTES)
		return size_bytes;
	return roundup(size_bytes + HEADER_BYTES, huge_page_bytes()) - HEADER_BYTES;
}

/* Advice for only a part would split the mapping, and malloc would then have to copy. */
static void *advised(char *array, size_t size_bytes)
{
	if (size_bytes >= LEAST_BYTES)
		madvise(array - (uintptr_t)array % page_bytes(), rounded(size_bytes) + HEADER_BYTES,
			MADV_HUGEPAGE);
	return array;
}

void *large_array_resize(void *array, size_t size_bytes)
{
	return advised(g_realloc(array, rounded(size_bytes)), size_bytes);
}

void *large_array_new(size_t size_bytes)
{
	return advised(g_malloc0(rounded(size_bytes)), size_bytes);
}
