/* walkers/tcmalloc/page_map.h: the spans of a tcmalloc heap, from its map of pages to records. */
#pragma once
#include "walkers/extents.h"
#include "walkers/tcmalloc/tables.h"

struct tcmalloc_heap {
	struct extent_heap base;
	const struct tcmalloc_tables *tables;
	GArray *metadata; /* struct span: the leaves, records and caches that have been met */

	/* Only for page_map.c. */
	GArray *leaves;
	GHashTable *record_copies;
};

/* Its table has an extent for each span, and is sorted. */
struct tcmalloc_heap *tcmalloc_heap_read(struct memory_view *memory,
					 const struct tcmalloc_tables *tables);
void tcmalloc_heap_free(struct tcmalloc_heap *heap);
DEFINE_AUTO(struct tcmalloc_heap, tcmalloc_heap_free)
