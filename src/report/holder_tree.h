/* report/holder_tree.h: a look's holders and their branches as one tree, for the view, the page
 * and the formats that show it. */
#pragma once
#include "snapshot/look.h"

#define NO_PARENT UINT32_MAX

struct holder_node {
	uint32_t parent; /* a smaller index, or NO_PARENT */
	uint32_t depth;
	uint32_t holder; /* NO_HOLDER if the look has none */
	uint32_t type;	 /* NO_TYPE for the holder itself */
	int64_t retained_bytes;
	int64_t own_bytes; /* what no node below it has */
	int64_t own_blocks;
};

/* struct holder_node, in no order but that parents come first. The first are the look's holders,
 * in its order. A look that has none gives its types instead. Branches that lie very deep count
 * towards the deepest node above them. */
GArray *holder_tree_new(const struct look *look);

static inline struct holder_node *holder_node_at(const GArray *tree, uint32_t index)
{
	return &g_array_index(tree, struct holder_node, index);
}
