#include "heap/large_array.h"

#include <glib.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/page.h"

#define LEAST_BYTES (8 << 20)
#define HEADER_BYTES 64 /* more than malloc's */

/* The kernel aligns a mapping of whole huge pages, and so keeps those when malloc moves it. Advice
 * for only a part would split it, and malloc would then have to copy. */
void *large_array_resize(void *array, size_t size_bytes)
{
	if (size_bytes < LEAST_BYTES)
		return g_realloc(array, size_bytes);

	size_t mapped_bytes = roundup(size_bytes + HEADER_BYTES, huge_page_bytes());
	char *resized = g_realloc(array, mapped_bytes - HEADER_BYTES);

	madvise(resized - (uintptr_t)resized % page_bytes(), mapped_bytes, MADV_HUGEPAGE);
	return resized;
}
