#include "symbols/jit_ranges.h"

#include <glib.h>

struct range {
	uint64_t start;
	uint64_t end;
	uint32_t value;
};

struct jit_ranges {
	GTree *tree; /* keys are ranges, in order of their ends */
};

static int compare_ends(const void *left, const void *right, G_GNUC_UNUSED void *context)
{
	const struct range *a = left;
	const struct range *b = right;
	return (a->end > b->end) - (a->end < b->end);
}

struct jit_ranges *jit_ranges_new(void)
{
	struct jit_ranges *ranges = g_new0(struct jit_ranges, 1);
	ranges->tree = g_tree_new_full(compare_ends, NULL, g_free, NULL);
	return ranges;
}

void jit_ranges_free(struct jit_ranges *ranges)
{
	g_tree_unref(ranges->tree);
	g_free(ranges);
}

void jit_ranges_clear(struct jit_ranges *ranges)
{
	g_tree_remove_all(ranges->tree);
}

size_t jit_ranges_count(const struct jit_ranges *ranges)
{
	return g_tree_nnodes(ranges->tree);
}

static struct range *first_ending_after(const struct jit_ranges *ranges, uint64_t address)
{
	GTreeNode *node = g_tree_upper_bound(ranges->tree, &(struct range){ .end = address });
	return node ? g_tree_node_key(node) : NULL;
}

static void insert(struct jit_ranges *ranges, struct range range)
{
	g_tree_insert(ranges->tree, g_memdup2(&range, sizeof(range)), NULL);
}

bool jit_ranges_put(struct jit_ranges *ranges, uint64_t start, uint64_t end, uint32_t value)
{
	bool overlapped = false;

	for (struct range *old; (old = first_ending_after(ranges, start)) && old->start < end;) {
		overlapped = true;
		if (old->start < start)
			insert(ranges, (struct range){ old->start, start, old->value });
		if (old->end > end)
			old->start = end;
		else
			g_tree_remove(ranges->tree, old);
	}
	insert(ranges, (struct range){ start, end, value });
	return overlapped;
}

uint32_t jit_ranges_find(const struct jit_ranges *ranges, uint64_t address)
{
	const struct range *range = first_ending_after(ranges, address);
	return range && range->start <= address ? range->value : 0;
}
