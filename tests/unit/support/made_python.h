/* A small heap of CPython 3.11 over pymalloc, in made memory. Its one module, `shop`, has a list
 * ORDERS of Order objects, and a deque RECENT of one more. Another Order is garbage. */
#pragma once
#include "look/python_graph.h"
#include "types/typer.h"

#define MADE_ORDERS 5

struct made_python {
	struct memory_view *memory;
	GArray *words;	      /* uint64_t: the address of each that was written */
	GArray *blocks;	      /* struct span: the live ones */
	uint64_t orders_pool; /* which has only the Order objects */
	uint64_t orders[MADE_ORDERS];
	uint64_t garbage;
	uint64_t list;
	uint64_t spare; /* 1 KiB that is in no block */
};

struct made_python *made_python_new(void);
void made_python_free(struct made_python *made);
DEFINE_AUTO(struct made_python, made_python_free)

/* An address that no region has is ignored. */
void made_python_put(struct made_python *made, uint64_t address, uint64_t word);

/* What the steps of a look make of it. */
struct python_reading {
	struct block_table table;
	uint64_t free_bytes;
	uint64_t unread_bytes;
	GArray *files;
	struct typer *typer;
	struct graph graph;
	struct python_roots roots;
};

struct python_reading *made_python_read(struct made_python *made, int minor);
void python_reading_free(struct python_reading *reading);
DEFINE_AUTO(struct python_reading, python_reading_free)
