/* Each function does its own work, as mimalloc's do once compiled. No memory is used twice. */
#include "variants/newer_mimalloc.h"

#define GRAIN 64
#ifdef __clang__
#define OWN __attribute__((noinline))
#else
#define OWN __attribute__((noipa))
#endif

struct mi_theap {
	size_t calls;
};

struct mi_heap {
	size_t destroyed;
	mi_theap_t theap;
};

static _Alignas(GRAIN) char pool[256 << 20];
static size_t used;
static volatile size_t freed_count;
static mi_heap_t heaps[16];
static size_t heap_count;
static mi_theap_t *default_theap;

__attribute__((always_inline)) static inline void *take(size_t size, size_t *block_size)
{
	size_t whole = (size / GRAIN + 1) * GRAIN;
	if (whole > sizeof(pool) - used)
		return NULL;
	if (block_size)
		*block_size = whole;
	used += whole;
	return &pool[used - whole];
}

__attribute__((always_inline)) static inline void give_back(const void *address)
{
	freed_count += address != NULL;
}

OWN void *mi_malloc(size_t size)
{
	return take(size, NULL);
}

OWN void *mi_malloc_aligned(size_t size, size_t alignment)
{
	return alignment <= GRAIN ? take(size, NULL) : NULL;
}

OWN void *mi_umalloc(size_t size, size_t *block_size)
{
	return take(size, block_size);
}

OWN void *mi_umalloc_small(size_t size, size_t *block_size)
{
	return take(size, block_size);
}

OWN void *mi_umalloc_aligned(size_t size, size_t alignment, size_t *block_size)
{
	return alignment <= GRAIN ? take(size, block_size) : NULL;
}

OWN void *mi_uzalloc_small(size_t size, size_t *block_size)
{
	return take(size, block_size);
}

OWN void *mi_uzalloc_aligned(size_t size, size_t alignment, size_t *block_size)
{
	return alignment <= GRAIN ? take(size, block_size) : NULL;
}

OWN void *mi_ucalloc(size_t count, size_t size, size_t *block_size)
{
	return take(count * size, block_size);
}

OWN void *mi_urealloc(void *address, size_t size, size_t *block_size_before, size_t *block_size)
{
	*block_size_before = 0;
	give_back(address);
	return take(size, block_size);
}

OWN void mi_free(void *address)
{
	give_back(address);
}

OWN void mi_free_small(void *address)
{
	give_back(address);
}

OWN void mi_free_small_nonnull(void *address)
{
	give_back(address);
}

OWN void mi_ufree(void *address, size_t *block_size)
{
	*block_size = 0;
	give_back(address);
}

OWN mi_heap_t *mi_heap_new(void)
{
	return &heaps[heap_count++];
}

OWN void mi_heap_destroy(mi_heap_t *heap)
{
	heap->destroyed += ++freed_count;
}

OWN mi_theap_t *mi_heap_theap(mi_heap_t *heap)
{
	return heap->destroyed ? NULL : &heap->theap;
}

OWN mi_theap_t *mi_theap_set_default(mi_theap_t *theap)
{
	mi_theap_t *before = default_theap ?: &heaps[15].theap;
	default_theap = theap;
	return before;
}

OWN void *mi_theap_malloc(mi_theap_t *theap, size_t size)
{
	theap->calls++;
	return take(size, NULL);
}

OWN void *mi_theap_zalloc_small(mi_theap_t *theap, size_t size)
{
	theap->calls++;
	return take(size, NULL);
}

OWN void *mi_theap_malloc_aligned(mi_theap_t *theap, size_t size, size_t alignment)
{
	theap->calls++;
	return alignment <= GRAIN ? take(size, NULL) : NULL;
}

OWN void *mi_theap_calloc(mi_theap_t *theap, size_t count, size_t size)
{
	theap->calls++;
	return take(count * size, NULL);
}

OWN void *mi_theap_realloc(mi_theap_t *theap, void *address, size_t size)
{
	theap->calls++;
	give_back(address);
	return take(size, NULL);
}

OWN void *mi_novel_alloc(int kind, size_t size)
{
	return kind ? take(size, NULL) : NULL;
}

OWN void mi_novel_free(int kind, void *address)
{
	if (kind)
		give_back(address);
}
