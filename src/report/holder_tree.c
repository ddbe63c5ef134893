#include "report/holder_tree.h"

#include "report/look_facts.h"

#define MAX_DEPTH 64

static void add_node(GArray *tree, struct holder_node node)
{
	node.own_bytes = node.retained_bytes = bounded_rest(node.retained_bytes, 0);
	node.own_blocks = bounded_rest(node.own_blocks, 0);
	g_array_append_val(tree, node);
}

static void add_branches(GArray *tree, const struct look *look)
{
	g_autofree uint32_t *nodes = g_new(uint32_t, look->branches->len);

	for (guint i = 0; i < look->branches->len; i++) {
		const struct branch *branch = look_branch(look, i);
		nodes[i] = branch->parent == NO_BRANCH ? branch->holder : nodes[branch->parent];
		struct holder_node *parent = holder_node_at(tree, nodes[i]);
		if (parent->depth == MAX_DEPTH)
			continue;

		struct holder_node *top = holder_node_at(tree, parent->holder);
		top->own_blocks = bounded_rest(top->own_blocks, branch->blocks);
		parent->own_bytes = bounded_rest(parent->own_bytes, branch->retained_bytes);
		add_node(tree, (struct holder_node){ nodes[i], parent->depth + 1, parent->holder,
						     branch->type, branch->retained_bytes,
						     .own_blocks = branch->blocks });
		nodes[i] = tree->len - 1;
	}
}

GArray *holder_tree_new(const struct look *look)
{
	GArray *tree = ARRAY_OF(struct holder_node);

	FOR_EACH(const struct holder_stats, holder, look->holders)
		add_node(tree, (struct holder_node){ NO_PARENT, 0, tree->len, NO_TYPE,
						     holder->retained_bytes,
						     .own_blocks = holder->retained_blocks });
	if (tree->len) {
		add_branches(tree, look);
		return tree;
	}
	FOR_EACH(const struct type_stats, type, look->types)
		add_node(tree, (struct holder_node){ NO_PARENT, 0, NO_HOLDER, tree->len,
						     type->bytes, .own_blocks = type->blocks });
	return tree;
}
