#include "look/weak_edges.h"

#include "base/bits.h"

struct containers {
	struct block_table *table;
	uint8_t *is_linked; /* a bit for each block */
	GArray *owners;	    /* struct container_owner, by block */
};

static int by_block(const void *left, const void *right)
{
	const struct container_owner *a = left, *b = right;
	return COMPARE(a->block, b->block);
}

/* The address of the word that owns the block, or 0. */
static uint64_t owner_of(const struct containers *containers, uint32_t block)
{
	const struct container_owner *owner =
		bsearch(&(struct container_owner){ .block = block }, containers->owners->data,
			containers->owners->len, sizeof(*owner), by_block);
	return owner ? owner->address : 0;
}

static bool may_own(const struct containers *containers, uint32_t from, uint32_t to)
{
	const struct heap_block *blocks = containers->table->blocks;

	if (!containers->owners->len || !bit_is_set(containers->is_linked, to))
		return true;
	if (bit_is_set(containers->is_linked, from) && blocks[from].type == blocks[to].type)
		return true;
	return owner_of(containers, to) - block_address(&blocks[from]) < block_bytes(&blocks[from]);
}

/* Only a global's root says where its pointer is. */
static bool root_may_own(const struct containers *containers, const struct root_pointer *root)
{
	if (!containers->owners->len || !bit_is_set(containers->is_linked, root->block))
		return true;

	uint64_t owner = owner_of(containers, root->block);
	if (root_kind(root->root) == ROOT_GLOBAL)
		return owner == root_place(root->root);
	return owner && block_table_find(containers->table, owner) == NO_BLOCK;
}

static uint8_t *find_later_bases(const struct block_table *table, const struct typer *typer)
{
	uint8_t *bits = NULL;

	for (uint32_t i = 0; i < table->count; i++) {
		if (!typer_type(typer, table->blocks[i].type)->has_later_base)
			continue;
		bits = bits ?: g_malloc0(table->count / 8 + 1);
		bit_set(bits, i);
	}
	return bits;
}

void weak_edges_mark(struct graph *graph, struct block_table *table, struct typer *typer)
{
	g_autoptr(GArray) owners = typer_take_owners(typer);
	g_autofree uint8_t *is_linked = g_malloc0(table->count / 8 + 1);
	g_autofree uint8_t *has_later_base = find_later_bases(table, typer);
	const struct containers containers = { table, is_linked, owners };

	g_array_sort(owners, by_block);
	for (uint32_t i = 0; owners->len && i < table->count; i++) {
		if (typer_type(typer, table->blocks[i].type)->is_linked)
			bit_set(is_linked, i);
	}
	for (uint32_t from = 0; from < graph->count; from++) {
		uint32_t first = graph->first_edge[from], end = graph->first_edge[from + 1];
		bool is_stale = first < end &&
				typer_type(typer, table->blocks[from].type)->holds_no_pointers;

		for (uint32_t e = first; e < end; e++) {
			if (has_later_base && edge_is_inner(graph->edges[e]) &&
			    bit_is_set(has_later_base, edge_block(graph->edges[e])))
				graph->edges[e] &= ~WEAK_EDGE;
			if (!(graph->edges[e] & WEAK_EDGE) &&
			    (is_stale || !may_own(&containers, from, graph->edges[e])))
				graph->edges[e] |= WEAK_EDGE;
		}
	}
	FOR_EACH(struct root_pointer, root, graph->roots) {
		if (has_later_base && root->is_inner && bit_is_set(has_later_base, root->block))
			root->is_weak = false;
		root->is_weak = root->is_weak || !root_may_own(&containers, root);
	}
}
