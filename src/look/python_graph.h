/* look/python_graph.h: makes a scan's graph say what owns what in a CPython process.
 *
 * To the scan, all objects lead to one another: through the collector's lists, and through their
 * classes and functions to the globals of modules. Here an object leads only to what it has a
 * reference to, and what a module's global names is led to by nothing but its names. */
#pragma once
#include "leaks/graph.h"
#include "types/python_globals.h"

/* What takes the place of the edges that were dropped. */
struct python_roots {
	struct python_globals *globals;
	GArray *locals;	 /* uint32_t, as edges: what the frames of running functions point to */
	GArray *listed;	 /* likewise, and weak: the objects on the collector's lists */
	GArray *reached; /* likewise: other blocks that the scan reached; or NULL */
};

/* The table has its index. If `is_judged`, every block that could be reached still can. False if
 * the new edges would pass `max_bytes`; the graph is then of no use. It always fills in `roots`. */
bool python_graph_rewrite(struct graph *graph, struct python_heap *heap, bool is_judged,
			  uint64_t max_bytes, struct python_roots *roots);
void python_roots_clear(struct python_roots *roots);
