#include "walkers/pymalloc/pymalloc.h"

#include "base/collections.h"
#include "walkers/pymalloc/arena_table.h"
#include "walkers/pymalloc/pool.h"

/* No call gives a pool's pages back: an arena is unmapped once all of it is free. So nothing is
 * returnable. Its arenas are only units of mapping, and are told of as one. */
bool pymalloc_walk(struct memory_view *memory, const GArray *claimed G_GNUC_UNUSED,
		   struct heap_sink *sink)
{
	g_autoptr(GArray) arenas = pool_arenas_find(memory);

	if (!arenas->len)
		return false;
	sink->arena(sink, (struct arena_facts){ 0, THREADS_UNKNOWN, DECAY_UNKNOWN });
	FOR_EACH(const struct pool_arena, arena, arenas) {
		if (memory_view_has_failed(memory))
			break;
		sink->area(sink, arena->span, 0);
		for (uint64_t at = arena->pools.start; at < arena->pools.end;
		     at += arena->pool_bytes)
			pool_report(memory, (struct span){ at, at + arena->pool_bytes },
				    arena->index, sink);
		if (arena->pools.end < arena->span.end)
			sink->piece(sink, PIECE_FREE,
				    (struct span){ arena->pools.end, arena->span.end });
	}
	return true;
}
