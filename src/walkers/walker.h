/* walkers/walker.h: what reads one allocator's structures, and whom it tells.
 *
 * A walker knows its allocator by shape, and reads no file and no symbol. The memory is hostile and
 * may be changing: it checks every link, bounds every loop, and goes on from the next sure place.
 */
#pragma once
#include "memory/memory_view.h"

#define ADDRESS_LIMIT (1ULL << 48) /* no area ends past it */
#define THREADS_UNKNOWN (-1)
#define DECAY_UNKNOWN (-2)

enum piece_kind {
	PIECE_BLOCK,	  /* live, from the program's pointer to the end of its usable size */
	PIECE_FREE,	  /* in a cache or on a list, or never yet handed out */
	PIECE_RETURNABLE, /* the same, but whole pages that a trim or purge would give back */
	PIECE_UNREAD,	  /* it made no sense, so it may hold live blocks */
};

/* What one arena has to say beyond its bytes. An allocator with no arenas has one, number 0. */
struct arena_facts {
	uint32_t number;
	int64_t threads;  /* that use it, or THREADS_UNKNOWN */
	int64_t decay_ms; /* jemalloc's, for dirty pages: -1 for never, or DECAY_UNKNOWN */
};

/* A receiver embeds one. An area is memory that belongs to the allocator, and need not be resident.
 * No two overlap. The pieces that follow an area lie within it, rise, and do not overlap. Whatever
 * they leave of it is the allocator's own: headers, tables and caches' arrays. An area with no
 * pieces may be part of a module's data or of a thread's storage.
 *
 * Areas should rise too, with few exceptions, since the receiver reads blocks as they come. That
 * refills the view's buffer, so a pointer from memory_view_ahead does not outlast these calls. */
struct heap_sink {
	void (*arena)(struct heap_sink *sink, struct arena_facts arena); /* once, at any time */
	void (*area)(struct heap_sink *sink, struct span area, uint32_t arena);
	void (*piece)(struct heap_sink *sink, enum piece_kind kind, struct span piece);
};

/* False, with nothing told to the sink, if the process has no heap of this allocator. It takes no
 * memory for each live block, and finding that there is none must be quick. `claimed` has a struct
 * span, in address order, for the areas of the walkers before it. */
typedef bool walker(struct memory_view *memory, const GArray *claimed, struct heap_sink *sink);
