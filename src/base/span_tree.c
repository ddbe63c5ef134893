#include "base/span_tree.h"

#include "base/collections.h"

/* The first two fields of an item of any type. */
struct __attribute__((may_alias)) item_bounds {
	uint64_t start;
	uint64_t end;
};

static int compare_ends(const void *left, const void *right, G_GNUC_UNUSED void *context)
{
	const struct item_bounds *a = left, *b = right;
	return COMPARE(a->end, b->end);
}

GTree *span_tree_new(void)
{
	return g_tree_new_full(compare_ends, NULL, g_free, NULL);
}

void *span_tree_first(GTree *tree, uint64_t start, uint64_t end)
{
	GTreeNode *node = g_tree_upper_bound(tree, &(struct item_bounds){ .end = start });
	struct item_bounds *item = node ? g_tree_node_key(node) : NULL;
	return item && start < end && item->start < end ? item : NULL;
}

void span_tree_insert(GTree *tree, const void *item, size_t item_bytes)
{
	const struct item_bounds *bounds = item;
	if (bounds->start < bounds->end)
		g_tree_insert(tree, g_memdup2(item, item_bytes), NULL);
}

void *span_tree_cut(GTree *tree, void *item, size_t item_bytes, uint64_t start, uint64_t end)
{
	struct item_bounds *old = item;

	if (old->start < start) {
		struct item_bounds *below = g_memdup2(old, item_bytes);
		below->end = start;
		g_tree_insert(tree, below, NULL);
	}
	if (old->end <= end) {
		g_tree_remove(tree, old);
		return NULL;
	}
	old->start = end;
	return old;
}
