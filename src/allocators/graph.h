/* allocators/graph.h: every instruction that a module's entry points reach without a call. */
#pragma once
#include <glib.h>

#include "allocators/code.h"
#include "allocators/detect.h"

struct node {
	uint64_t address; /* 0 for code that we do not follow, whose flow is FLOW_UNKNOWN */
	struct instruction insn;
	struct node *next;   /* what follows when no jump is taken; NULL if nothing does */
	struct node *target; /* of a jump or branch */
	GSList *predecessors;
	GSList *parts; /* open nodes that a pointer, a table or an exception may lead to after this
			  one */
	bool is_open;  /* it may be reached in ways that the graph does not show */
	bool uses_table; /* a switch: it jumps to open nodes of its own function */
	bool copies;	 /* it calls or jumps to memset or its kin, which the graph leaves out */

	const struct entry_point *point;  /* the entry point, maybe imported, that begins here */
	const struct entry_point *callee; /* the one that this instruction calls */
};

struct graph;

/* Both arguments must outlive the graph. */
struct graph *graph_new(const struct code *code, const struct detection *detection);
void graph_free(struct graph *graph);
DEFINE_AUTO(struct graph, graph_free)

struct node *graph_entry(const struct graph *graph, const struct entry *entry);
const struct node *graph_find(const struct graph *graph, uint64_t address); /* or NULL */

/* Every struct node that a call may come to from `start` before it returns. */
GPtrArray *graph_reach(struct graph *graph, struct node *start);

/* The addresses of all of its instructions, as struct span, in order. */
GArray *graph_spans(const struct graph *graph);

/* The target chooses the code, so each step of each walk is paid for. Once this returns false, it
 * always does, and neither the graph nor anything worked out from it can be trusted. */
bool graph_spend(struct graph *graph);

/* Whether control can come here only from one instruction. */
bool node_is_private(const struct node *node);
