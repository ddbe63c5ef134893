/* look/holders.h: from a graph of pointers to a look's holders and branches. */
#pragma once
#include "leaks/graph.h"
#include "look/python_graph.h"
#include "memory/memory_view.h"
#include "snapshot/look.h"

struct holders_input {
	struct graph *graph;		 /* its edges and roots are used up */
	const struct block_table *table; /* each block's type is a row of the look */
	GArray *files;			 /* from modules/loaded_files.h */
	const GArray *unread;		 /* struct span, of the heap */
	const struct memory_view *memory;
	uint32_t pid;
	struct python_roots *python; /* or NULL; its lists are used up */
};

/* Returns each block's row among the holders. */
uint16_t *holders_add(struct look *look, struct holders_input input);
