#include "walkers/tcmalloc/tcmalloc.h"

bool tcmalloc_walk(struct memory_view *memory G_GNUC_UNUSED, const GArray *claimed G_GNUC_UNUSED,
		   struct heap_sink *sink G_GNUC_UNUSED)
{
	return false;
}
