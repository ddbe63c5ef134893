#include "leaks/moved_pointers.h"

#define PIECE_BYTES 1024
#define MOST_PIECES 512 /* of variables; and as many blocks */
#define POINTERS_OF_ARRAY (PIECE_BYTES / sizeof(uint64_t) / 2)

struct rereading {
	const struct memory_view *memory;
	struct block_table *table;
	struct graph *graph;
	unsigned pieces;
	unsigned blocks;
};

static struct root_pointer root_at(const struct graph *graph, guint index)
{
	return g_array_index(graph->roots, struct root_pointer, index);
}

static bool has_edge(const struct graph *graph, uint32_t from, uint32_t to)
{
	for (uint32_t e = graph->first_edge[from]; e < graph->first_edge[from + 1]; e++) {
		if (edge_block(graph->edges[e]) == to)
			return true;
	}
	return from == to;
}

static void reread_block(struct rereading *again, struct root_pointer root)
{
	struct span span = block_span(&again->table->blocks[root.block]);
	size_t count = (span.end - span.start) / sizeof(uint64_t);
	uint64_t words[PIECE_BYTES / sizeof(uint64_t)];

	if (root.is_weak || count > G_N_ELEMENTS(words) || again->blocks == MOST_PIECES)
		return;
	again->blocks++;
	if (!memory_view_read_fresh(again->memory, span.start, words, count * sizeof(*words)))
		return;
	for (size_t i = 0; i < count; i++) {
		uint32_t to = block_starting_at(again->table, words[i]);
		if (to != NO_BLOCK && !has_edge(again->graph, root.block, to))
			graph_add_root(again->graph, to | WEAK_EDGE, root.root);
	}
}

/* The roots from `first` to `end` are those of one piece of memory. */
static void reread_variables(struct rereading *again, guint first, guint end)
{
	uint64_t start = root_place(root_at(again->graph, first).root) & -(uint64_t)PIECE_BYTES;
	uint64_t words[PIECE_BYTES / sizeof(uint64_t)];

	again->pieces++;
	if (!memory_view_read_fresh(again->memory, start, words, sizeof(words)))
		return;
	for (guint i = first; i < end; i++) {
		struct root_pointer root = root_at(again->graph, i);
		uint32_t to = block_starting_at(
			again->table, words[(root_place(root.root) - start) / sizeof(uint64_t)]);
		if (to != NO_BLOCK && to != root.block)
			graph_add_root(again->graph, to, root.root);
		else
			reread_block(again, root);
	}
}

void moved_pointers_add(const struct memory_view *memory, struct block_table *table,
			struct graph *graph)
{
	struct rereading again = { memory, table, graph, 0, 0 };

	for (guint count = graph->roots->len, first = 0, end; first < count; first = end) {
		struct root_pointer root = root_at(graph, first);

		end = first + 1;
		if (root_kind(root.root) == ROOT_THREAD)
			reread_block(&again, root);
		if (root_kind(root.root) != ROOT_GLOBAL)
			continue;
		while (end < count &&
		       root_at(graph, end).root / PIECE_BYTES == root.root / PIECE_BYTES)
			end++;
		if (end - first < POINTERS_OF_ARRAY && again.pieces < MOST_PIECES)
			reread_variables(&again, first, end);
	}
}
