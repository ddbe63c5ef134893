/* profile/frame_tree.h: stacks as a prefix tree that only grows. */
#pragma once
#include "base/slab.h"
#include "base/table.h"
#include "profile/event.h"

/* For a table that gives the place of something in a slab. */
struct __attribute__((packed, aligned(4))) index_entry {
	uint64_t key;
	uint32_t index;
};

struct frame_tree {
	struct slab frames; /* struct frame, by location index */
	struct slab nodes;  /* struct stack_node */
	struct table frame_index;
	struct table node_index;
};

void frame_tree_init(struct frame_tree *tree, struct allowance *allowance);
void frame_tree_destroy(struct frame_tree *tree);

/* The node of the stack's innermost frame, or NO_NODE if it has no frames. */
uint32_t frame_tree_add(struct frame_tree *tree, const struct stack_event *stack);
