/* newer_mimalloc.h: functions of mimalloc 3 that Debian 12's lacks, and two that no release has. */
#pragma once
#include <stddef.h>

typedef struct mi_heap mi_heap_t;
typedef struct mi_theap mi_theap_t;

void *mi_malloc(size_t size);
void *mi_malloc_aligned(size_t size, size_t alignment);
void *mi_umalloc(size_t size, size_t *block_size);
void *mi_umalloc_small(size_t size, size_t *block_size);
void *mi_umalloc_aligned(size_t size, size_t alignment, size_t *block_size);
void *mi_uzalloc_small(size_t size, size_t *block_size);
void *mi_uzalloc_aligned(size_t size, size_t alignment, size_t *block_size);
void *mi_ucalloc(size_t count, size_t size, size_t *block_size);
void *mi_urealloc(void *address, size_t size, size_t *block_size_before, size_t *block_size);
void mi_free(void *address);
void mi_free_small(void *address);
void mi_free_small_nonnull(void *address);
void mi_ufree(void *address, size_t *block_size);

mi_heap_t *mi_heap_new(void);
void mi_heap_destroy(mi_heap_t *heap);
mi_theap_t *mi_heap_theap(mi_heap_t *heap);
mi_theap_t *mi_theap_set_default(mi_theap_t *theap);
void *mi_theap_malloc(mi_theap_t *theap, size_t size);
void *mi_theap_zalloc_small(mi_theap_t *theap, size_t size);
void *mi_theap_malloc_aligned(mi_theap_t *theap, size_t size, size_t alignment);
void *mi_theap_calloc(mi_theap_t *theap, size_t count, size_t size);
void *mi_theap_realloc(mi_theap_t *theap, void *address, size_t size);

void *mi_novel_alloc(int kind, size_t size);
void mi_novel_free(int kind, void *address);
