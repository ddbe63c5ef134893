/* heap/large_array.h: memory for arrays with an element for each block or pointer. */
#pragma once
#include <stddef.h>

/* As g_realloc, but a large array asks for huge pages. Where it is read at random, most of the time
 * would otherwise go to the TLB. */
void *large_array_resize(void *array, size_t size_bytes);

/* Of zeros, and to be released with g_free. */
void *large_array_new(size_t size_bytes);
#define LARGE_ARRAY(type, count) ((type *)large_array_new((size_t)(count) * sizeof(type)))
