#include "calls.h"

#include <mimalloc.h>

#define GIVES(call, size) PAIR(call, size, mi_free(block))

/* Each call doubles a block of its own, as `block`. */
#define DOUBLES(call)                                                                              \
	({                                                                                         \
		void *block = mi_malloc(size);                                                     \
		mi_free(RESIZES(block, call, 2 * size));                                           \
	})

static void call_default_heap(size_t size)
{
	GIVES(mi_malloc_small(40), 40);
	GIVES(mi_zalloc_small(40), 40);
	GIVES(mi_zalloc(size), size);
	GIVES(mi_mallocn(2, size), 2 * size);
	GIVES(mi_malloc_aligned_at(size, 64, 8), size);
	GIVES(mi_zalloc_aligned(size, 64), size);
	GIVES(mi_zalloc_aligned_at(size, 64, 8), size);
	GIVES(mi_calloc_aligned(2, size, 64), 2 * size);
	GIVES(mi_calloc_aligned_at(2, size, 64, 8), 2 * size);
	GIVES(mi_pvalloc(size), size);
	GIVES(mi_new_n(2, size), 2 * size);
	PAIR(mi_malloc(size), size, mi_cfree(block));
	PAIR(mi_malloc(size), size, mi_free_size(block, size));
	PAIR(mi_malloc_aligned(size, 64), size, mi_free_aligned(block, 64));
	PAIR(mi_malloc_aligned(size, 64), size, mi_free_size_aligned(block, size, 64));

	DOUBLES(mi_reallocf(block, 2 * size));
	DOUBLES(mi_reallocn(block, 2, size));
	DOUBLES(mi_rezalloc(block, 2 * size));
	DOUBLES(mi_recalloc(block, 2, size));
	DOUBLES(mi_realloc_aligned(block, 2 * size, 64));
	DOUBLES(mi_realloc_aligned_at(block, 2 * size, 64, 8));
	DOUBLES(mi_rezalloc_aligned(block, 2 * size, 64));
	DOUBLES(mi_rezalloc_aligned_at(block, 2 * size, 64, 8));
	DOUBLES(mi_recalloc_aligned(block, 2, size, 64));
	DOUBLES(mi_recalloc_aligned_at(block, 2, size, 64, 8));
	DOUBLES(mi_aligned_recalloc(block, 2, size, 64));
	DOUBLES(mi_aligned_offset_recalloc(block, 2, size, 64, 8));
	DOUBLES(mi_new_realloc(block, 2 * size));
	DOUBLES(mi_new_reallocn(block, 2, size));

	void *block = mi_malloc(size);
	RESIZES(block, mi_expand(block, size - 1), size - 1);
	RESIZES(block, mi_expand(block, 9 * size), 9 * size);
	mi_free(block);
}

static void call_heap(mi_heap_t *heap, size_t size)
{
	GIVES(mi_heap_malloc(heap, size), size);
	GIVES(mi_heap_malloc_small(heap, 40), 40);
	GIVES(mi_heap_zalloc(heap, size), size);
	GIVES(mi_heap_calloc(heap, 2, size), 2 * size);
	GIVES(mi_heap_mallocn(heap, 2, size), 2 * size);
	GIVES(mi_heap_malloc_aligned(heap, size, 64), size);
	GIVES(mi_heap_zalloc_aligned(heap, size, 64), size);
	GIVES(mi_heap_calloc_aligned(heap, 2, size, 64), 2 * size);
	GIVES(mi_heap_alloc_new(heap, size), size);
	GIVES(mi_heap_alloc_new_n(heap, 2, size), 2 * size);
	DOUBLES(mi_heap_realloc(heap, block, 2 * size));
	DOUBLES(mi_heap_recalloc(heap, block, 2, size));
}

void call_extensions(size_t size)
{
	call_default_heap(size);
	call_heap(mi_heap_get_default(), size);
}
