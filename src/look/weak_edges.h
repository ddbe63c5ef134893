/* look/weak_edges.h: the pointers that the types show to be stale, or not to own their block.
 * One iterator would otherwise make a whole map look shared, since each node leads to all.
 * The types also show which pointers into the middle of a block are sure. */
#pragma once
#include "leaks/graph.h"
#include "types/typer.h"

/* The table has its index, and the typer has refined it. */
void weak_edges_mark(struct graph *graph, struct block_table *table, struct typer *typer);
