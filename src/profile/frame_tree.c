#include "profile/frame_tree.h"

void frame_tree_init(struct frame_tree *tree, struct allowance *allowance)
{
	slab_init(&tree->frames, sizeof(struct frame), allowance);
	slab_init(&tree->nodes, sizeof(struct stack_node), allowance);
	table_init(&tree->frame_index, sizeof(struct index_entry), allowance);
	table_init(&tree->node_index, sizeof(struct index_entry), allowance);
}

void frame_tree_destroy(struct frame_tree *tree)
{
	slab_destroy(&tree->frames);
	slab_destroy(&tree->nodes);
	table_clear(&tree->frame_index);
	table_clear(&tree->node_index);
}

static uint32_t add_frame(struct frame_tree *tree, const struct frame *frame)
{
	/* A frame is wider than a key, so one whose key is taken tries the next. */
	for (uint64_t key = table_hash(frame->module) + frame->offset;; key++) {
		bool added;
		struct index_entry *entry = table_insert(&tree->frame_index, key, &added);
		if (added)
			entry->index = slab_append(&tree->frames, frame);

		const struct frame *known = slab_at(&tree->frames, entry->index);
		if (known->module == frame->module && known->offset == frame->offset)
			return entry->index;
	}
}

/* Most nodes come straight after their caller's, and only the others need to be in the index. */
static uint32_t add_node(struct frame_tree *tree, struct stack_node node)
{
	uint32_t next = node.caller == NO_NODE ? 0 : node.caller + 1;
	if (next == tree->nodes.length)
		return slab_append(&tree->nodes, &node);
	if (memcmp(slab_at(&tree->nodes, next), &node, sizeof(node)) == 0)
		return next;

	bool added;
	struct index_entry *entry =
		table_insert(&tree->node_index, node.caller * (1ULL << 32) + node.location, &added);
	if (added)
		entry->index = slab_append(&tree->nodes, &node);
	return entry->index;
}

uint32_t frame_tree_add(struct frame_tree *tree, const struct stack_event *stack)
{
	uint32_t node = NO_NODE;

	for (uint32_t i = stack->depth; i-- > 0;)
		node = add_node(tree,
				(struct stack_node){ node, add_frame(tree, &stack->frames[i]) });
	return node;
}
