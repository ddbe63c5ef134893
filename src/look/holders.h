/* look/holders.h: from a graph of pointers to a look's holders, holdings and branches. */
#pragma once
#include "leaks/graph.h"
#include "look/look_options.h"
#include "snapshot/look.h"

struct holders_input {
	struct graph *graph;		 /* its edges and roots are used up */
	const struct block_table *table; /* each block's type is a row of the look */
	GArray *files;			 /* from modules/loaded_files.h */
	const struct memory_view *memory;
	uint32_t pid;
	const struct look_options *options;
};

void holders_add(struct look *look, struct holders_input input);
