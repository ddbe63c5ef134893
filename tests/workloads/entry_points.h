/* entry_points.h: calls each way into an allocator from a function, and so an account, of its own.
 */
#pragma once
#include <malloc.h>

#include "workload.h"

#define ALIGNMENT 64

/* Defines a function that allocates three blocks of `size` and frees two, each as `p`. */
#define PAIR(name, allocate, deallocate)                                                           \
	FRAME static void name(size_t size)                                                        \
	{                                                                                          \
		for (int i = 0; i < 3; i++) {                                                      \
			struct block block = TRACK(allocate, size);                                \
			void *p = block.address;                                                   \
			memset(p, i, size);                                                        \
			if (i > 0) {                                                               \
				untrack(block);                                                    \
				deallocate;                                                        \
			}                                                                          \
		}                                                                                  \
	}

static inline void *hand_over(struct block block)
{
	untrack(block);
	return block.address;
}

/* The first argument for a realloc. */
#define OLD_BLOCK hand_over(TRACK(malloc(24), 24))

static inline void *posix_memalign_result(size_t size)
{
	void *address = NULL;
	REQUIRE(posix_memalign(&address, ALIGNMENT, size) == 0);
	return address;
}

PAIR(by_malloc, malloc(size), free(p))
PAIR(by_calloc, calloc(size / 8, 8), free(p))
PAIR(by_realloc, realloc(OLD_BLOCK, size), free(p))
PAIR(by_realloc_of_null, realloc(NULL, size), free(p))
PAIR(by_posix_memalign, posix_memalign_result(size), free(p))
PAIR(by_aligned_alloc, aligned_alloc(ALIGNMENT, size), free(p))
PAIR(by_memalign, memalign(ALIGNMENT, size), free(p))
PAIR(by_valloc, valloc(size), free(p))

typedef void (*pair)(size_t size);

/* Allocators take other paths for small, medium and large blocks. */
static inline void run_pairs(const pair *pairs, size_t count)
{
	static const size_t sizes[] = { 128, 40960, 3 << 20 };

	for (size_t i = 0; i < count; i++)
		for (size_t j = 0; j < LENGTH(sizes); j++)
			pairs[i](sizes[j] + i * ALIGNMENT);
}

static inline void standard_calls(const long *args)
{
	static const pair pairs[] = {
		by_malloc,	   by_calloc,	     by_realloc,  by_realloc_of_null,
		by_posix_memalign, by_aligned_alloc, by_memalign, by_valloc,
	};
	(void)args;
	run_pairs(pairs, LENGTH(pairs));
}
