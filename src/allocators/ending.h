/* allocators/ending.h: the instructions from which a call's end is settled: it is sure to return,
 * and the result and the stack's depth can already be told from the registers. */
#pragma once
#include "allocators/flow_graph.h"
#include "heapwatch/site.h"

/* What an exit probe would say just before an instruction runs. */
struct ending {
	struct hw_site site;
	int64_t stack_bytes;
};

/* Start with both containers empty. */
struct endings {
	struct flow_graph *graph;
	const struct allocator *allocator;
	GPtrArray *nodes;  /* in the order of adding */
	GHashTable *facts; /* by node; its values are released with g_free */
};

/* Adds the nodes that a call of `entry` can reach. */
void endings_add(struct endings *endings, const struct allocator_entry *entry,
		 const GPtrArray *nodes);

/* Call it once all are added. No node in `probed` becomes settled. */
void endings_solve(struct endings *endings, GHashTable *probed);

/* One of the entries that reach the node, or NULL. */
const struct allocator_entry *endings_owner(const struct endings *endings, const struct node *node);

/* NULL unless the node is settled. */
const struct ending *endings_at(const struct endings *endings, const struct node *node);

/* The ending at `from`, for a call that goes on to the settled node `to`. False if it has none. */
bool endings_before(const struct endings *endings, const struct node *from, const struct node *to,
		    struct ending *out);

/* Whether a call at a settled node is sure to give no block. */
bool endings_fails(const struct endings *endings, const struct node *node);

/* Whether a call ends at the node, as far as this module's code goes. */
bool node_returns(const struct node *node); /* itself, or through memset or the like */
bool node_leaves(const struct node *node);  /* for code that is not known */
