/* allocators/flow_graph.h: every instruction that a module's entry points reach without a call. */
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
	GSList *parts;	 /* open nodes that a pointer, a table or an exception may lead to next */
	bool is_open;	 /* it may be reached in ways that the graph does not show */
	bool uses_table; /* a switch: it jumps to open nodes of its own function */
	bool copies;	 /* it calls or jumps to memset or the like, which the graph leaves out */

	const struct entry_point *point;  /* the entry point, maybe imported, that begins here */
	const struct entry_point *callee; /* the one that this instruction calls */
};

struct flow_graph;

/* Both arguments must outlive the graph. */
struct flow_graph *flow_graph_new(const struct module_code *code,
				  const struct detection *detection);
void flow_graph_free(struct flow_graph *graph);
DEFINE_AUTO(struct flow_graph, flow_graph_free)

struct node *flow_graph_entry(const struct flow_graph *graph, const struct allocator_entry *entry);
struct node *flow_graph_find(const struct flow_graph *graph, uint64_t address); /* or NULL */

/* Whether an instruction other than `except`, which may be NULL, has any of these bytes. A jump can
 * land inside an instruction, to skip a prefix for example. Of functions outside the graph, only
 * the instructions at their starts are known. */
bool flow_graph_overlaps(struct flow_graph *graph, struct span bytes, const struct node *except);

/* Every struct node that a call may come to from `start` before it returns. */
GPtrArray *flow_graph_reach(struct flow_graph *graph, struct node *start);

/* The addresses of all of its instructions, as struct span, in order. */
GArray *flow_graph_spans(const struct flow_graph *graph);

/* The target chooses the code, so each step of each walk is paid for. Once this returns false, it
 * always does, and neither the graph nor anything worked out from it can be trusted. */
bool flow_graph_spend(struct flow_graph *graph);

/* Whether control can come here only from one instruction. */
bool node_is_private(const struct node *node);
