/* leaks/graph.h: which blocks of a block table point to which, and what else points to them.
 *
 * A pointer is strong if it is aligned, has no tag, and has the address at which its block starts.
 * Any other is weak, and so is one in a place that is likely stale. Both keep a block reachable. */
#pragma once
#include "heap/block_table.h"
#include "snapshot/leaks.h"

#define WEAK_EDGE (3U << 30)  /* either bit makes an edge weak */
#define INNER_EDGE (1U << 31) /* alone: weak only because it is to the middle of its block */

static inline bool edge_is_inner(uint32_t edge)
{
	return (edge & WEAK_EDGE) == INNER_EDGE;
}

static inline uint32_t edge_block(uint32_t edge)
{
	return edge & ~WEAK_EDGE;
}

/* A kind, and the pointer's address or the thread's id. The lower of two is the better answer. */
static inline uint64_t root_make(enum root_kind kind, uint64_t place)
{
	return (uint64_t)kind << 56 | place;
}

static inline enum root_kind root_kind(uint64_t root)
{
	return root >> 56;
}

static inline uint64_t root_place(uint64_t root)
{
	return root << 8 >> 8;
}

struct __attribute__((packed, aligned(4))) root_pointer {
	uint64_t root;
	uint32_t block : 30;
	bool is_weak : 1;
	bool is_inner : 1;
};

struct graph {
	uint32_t count;	      /* of blocks */
	uint32_t *first_edge; /* for each block and one more */
	uint32_t *edges;      /* the blocks pointed to, with WEAK_EDGE; none to the block itself */

	/* struct root_pointer, in no order. Every global is there. Of the pointers to one block
	 * from one mapping or stack, the first is, and the first strong one. */
	GArray *roots;

	char *doubt;		 /* why some roots may be missing, as a clause; or NULL */
	bool lacks_kernel_roots; /* those that only BPF can read; of a core, all */

	/* What scan_run leaves for scan_finish to find the last roots in; or NULL. */
	GPtrArray *stacks;    /* struct thread_stack */
	GArray *regions;      /* struct map_entry */
	GArray *shared_pages; /* see memory/shared_pages.h */
};

static inline void graph_add_root(struct graph *graph, uint32_t edge, uint64_t root)
{
	struct root_pointer pointer = { root, edge_block(edge), edge & WEAK_EDGE,
					edge_is_inner(edge) };
	g_array_append_val(graph->roots, pointer);
}

static inline uint64_t graph_pointer_bytes(const struct graph *graph)
{
	return graph->first_edge[graph->count] * sizeof(*graph->edges) +
	       graph->roots->len * sizeof(struct root_pointer);
}

void graph_clear(struct graph *graph);

/* A search of a graph. It is breadth first, so a block is found by its shortest chain. */
struct flood {
	const struct graph *graph;
	bool *seen;
	uint32_t *queue;
	uint32_t taken;
	uint32_t added;
};

struct flood flood_begin(const struct graph *graph);
void flood_end(struct flood *flood);

/* False if it has been seen. */
static inline bool flood_add(struct flood *flood, uint32_t block)
{
	if (flood->seen[block])
		return false;
	flood->seen[block] = true;
	flood->queue[flood->added++] = block;
	return true;
}

void flood_spread(struct flood *flood); /* to all that the blocks added so far lead to */
