#include "walkers/mimalloc/mimalloc.h"

#include "walkers/mimalloc/mapped_pages.h"
#include "walkers/mimalloc/segments.h"

bool mimalloc_walk(struct memory_view *memory, const GArray *claimed G_GNUC_UNUSED,
		   struct heap_sink *sink)
{
	g_autoptr(GArray) mains = mimalloc_find_main_heaps(memory);
	uint64_t walked_data = 0;
	uint32_t walked = 0;

	/* A module may also have empty heaps of the same shape. */
	FOR_EACH(const struct main_heap, heap, mains) {
		if (heap->data.start != walked_data &&
		    (segments_walk(memory, heap, sink, walked) ||
		     mapped_pages_walk(memory, heap, sink, walked))) {
			walked_data = heap->data.start;
			walked++;
		}
	}
	return walked;
}
