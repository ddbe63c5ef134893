#include "look/branches.h"

#define MOST_GROWN_BRANCHES 50000
#define MOST_KEPT_BRANCHES 2000
#define MOST_DEPTH 24
#define RECENT_STEPS 1024
#define MOST_REMEMBERED_STEPS (4 * MOST_GROWN_BRANCHES)

/* With this, a block is too far down for a branch of its own. It is retained by the one given. */
#define BELOW (1U << 31)

/* From a block's dominator to the block. */
struct branch_step {
	uint64_t key;
	uint32_t to;
};

struct growing_tree {
	GArray *branches;
	GHashTable *steps;
	struct branch_step recent[RECENT_STEPS];
};

static struct branch *branch_at(const struct growing_tree *tree, uint32_t index)
{
	return &g_array_index(tree->branches, struct branch, index);
}

static uint32_t grow(struct growing_tree *tree, uint32_t parent, uint32_t holder, uint32_t type)
{
	unsigned depth = 0;

	for (uint32_t above = parent; above != NO_BRANCH; above = branch_at(tree, above)->parent) {
		if (branch_at(tree, above)->type == type)
			return above;
		depth++;
	}
	if (parent != NO_BRANCH &&
	    (depth == MOST_DEPTH || tree->branches->len >= MOST_GROWN_BRANCHES))
		return parent | BELOW;

	struct branch branch = { parent, holder, .type = type };
	return g_array_append_val(tree->branches, branch)->len - 1;
}

static uint32_t step(struct growing_tree *tree, uint32_t parent, uint32_t holder, uint32_t type)
{
	uint64_t key = ((uint64_t)(parent + 1) << 32 | holder << 16 | type) + 1;
	struct branch_step *recent =
		&tree->recent[(key * 0x9e3779b97f4a7c15ULL >> 32) % RECENT_STEPS];
	void *found;

	if (recent->key == key)
		return recent->to;
	if (!g_hash_table_lookup_extended(tree->steps, GSIZE_TO_POINTER(key), NULL, &found)) {
		guint count = tree->branches->len;
		found = GUINT_TO_POINTER(grow(tree, parent, holder, type));
		if (tree->branches->len > count ||
		    g_hash_table_size(tree->steps) < MOST_REMEMBERED_STEPS)
			g_hash_table_insert(tree->steps, GSIZE_TO_POINTER(key), found);
	}
	*recent = (struct branch_step){ key, GPOINTER_TO_UINT(found) };
	return recent->to;
}

static int by_falling_value(const void *left, const void *right)
{
	return COMPARE(*(const int64_t *)right, *(const int64_t *)left);
}

/* A parent retains more than its children, so it is kept if any of them is. */
static void keep_largest(struct look *look, GArray *all)
{
	g_autoptr(GArray) sizes = ARRAY_OF(int64_t);
	g_autofree uint32_t *row_of = g_new(uint32_t, all->len);

	FOR_EACH(const struct branch, branch, all)
		g_array_append_val(sizes, branch->retained_bytes);
	g_array_sort(sizes, by_falling_value);

	int64_t least_bytes = sizes->len > MOST_KEPT_BRANCHES
				      ? g_array_index(sizes, int64_t, MOST_KEPT_BRANCHES - 1)
				      : 0;
	int64_t room_for_least = MOST_KEPT_BRANCHES;
	FOR_EACH(const int64_t, bytes, sizes)
		room_for_least -= *bytes > least_bytes;
	for (guint i = 0; i < all->len; i++) {
		struct branch branch = g_array_index(all, struct branch, i);
		if (branch.retained_bytes < least_bytes ||
		    (branch.retained_bytes == least_bytes && room_for_least-- <= 0))
			continue;
		branch.parent = branch.parent == NO_BRANCH ? NO_BRANCH : row_of[branch.parent];
		row_of[i] = g_array_append_val(look->branches, branch)->len - 1;
	}
}

void branches_add(struct look *look, struct dominator_tree *tree, const struct block_table *table,
		  const uint16_t *holder_of)
{
	g_autoptr(GArray) branches = ARRAY_OF(struct branch);
	g_autoptr(GHashTable) steps = g_hash_table_new(NULL, NULL);
	g_autofree struct growing_tree *growing =
		NEW(struct growing_tree, branches, .steps = steps);
	uint32_t *branch_of = tree->dominator;

	branch_of[0] = NO_BRANCH;
	for (uint32_t node = 1; node <= table->count; node++) {
		const struct heap_block *block = &table->blocks[tree->block[node]];
		uint32_t index = branch_of[tree->dominator[node]];

		if (table->count - node >= 16) {
			__builtin_prefetch(&table->blocks[tree->block[node + 16]]);
			__builtin_prefetch(&holder_of[tree->block[node + 16]]);
		}
		if (index == NO_BRANCH || !(index & BELOW))
			index = step(growing, index, holder_of[tree->block[node]], block->type);
		branch_of[node] = index;

		struct branch *branch = branch_at(growing, index & ~BELOW);
		branch->retained_bytes += (int64_t)block_bytes(block);
		if (!(index & BELOW)) {
			branch->blocks++;
			branch->bytes += (int64_t)block_bytes(block);
		}
	}
	for (guint i = branches->len; i-- > 0;) {
		const struct branch *branch = branch_at(growing, i);
		if (branch->parent != NO_BRANCH)
			branch_at(growing, branch->parent)->retained_bytes +=
				branch->retained_bytes;
	}
	keep_largest(look, branches);
}
