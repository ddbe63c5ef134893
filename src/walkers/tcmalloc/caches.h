/* walkers/tcmalloc/caches.h: the free slots that tcmalloc keeps for threads and between them. */
#pragma once
#include "walkers/tcmalloc/page_map.h"

/* Returns how many threads have a cache, or THREADS_UNKNOWN if none has a known layout. */
int64_t tcmalloc_add_thread_caches(struct tcmalloc_heap *heap);

void tcmalloc_add_transfer_caches(struct tcmalloc_heap *heap);
