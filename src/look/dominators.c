/* The semi-NCA algorithm: semidominators as Lengauer and Tarjan find them, then each dominator as
 * an ancestor of the node's parent. A list may be millions deep, so nothing recurses. */
#include "look/dominators.h"

#include "heap/large_array.h"

#define FROM_ROOT (1U << 31) /* in `parent`, until the edges are reversed */
#define TREE_EDGE UINT32_MAX
#define PREFETCHED_EDGES 4

struct numbering {
	struct graph *graph;
	uint32_t *number; /* by block; 0 until it is reached */
	uint32_t *parent; /* by number */
	uint32_t count;
	GArray *path; /* struct search_place */
};

/* A block that has edges left to follow. */
struct search_place {
	uint32_t block;
	uint32_t edge;
};

static uint32_t reach(struct numbering *search, uint32_t block, uint32_t parent)
{
	const struct graph *graph = search->graph;
	uint32_t first = graph->first_edge[block];
	uint32_t end = MIN(graph->first_edge[block + 1], first + PREFETCHED_EDGES);

	search->number[block] = ++search->count;
	search->parent[search->count] = parent;
	for (uint32_t e = first; e < end; e++) {
		__builtin_prefetch(&search->number[graph->edges[e]]);
		__builtin_prefetch(&graph->edges[graph->first_edge[graph->edges[e]]]);
	}
	return first;
}

/* Depth first. Each edge is replaced by its target's number, or by TREE_EDGE. */
static void number_from(struct numbering *search, uint32_t entry)
{
	const uint32_t *first_edge = search->graph->first_edge;
	uint32_t *edges = search->graph->edges;
	struct search_place at = { entry, reach(search, entry, 0) };

	for (size_t depth = 0;;) {
		if (at.edge == first_edge[at.block + 1]) {
			if (!depth)
				return;
			at = g_array_index(search->path, struct search_place, --depth);
			continue;
		}

		uint32_t to = edges[at.edge];
		edges[at.edge++] = search->number[to] ?: TREE_EDGE;
		if (search->number[to])
			continue;
		if (at.edge != first_edge[at.block + 1]) {
			if (depth == search->path->len)
				g_array_set_size(search->path, depth + 4096);
			g_array_index(search->path, struct search_place, depth++) = at;
		}
		at = (struct search_place){ to, reach(search, to, search->number[at.block]) };
	}
}

/* The edges outside the tree, by their target's number. */
struct predecessors {
	uint32_t *first; /* for each number and one more */
	uint32_t *from;
};

static struct predecessors reverse_edges(struct graph *graph, const uint32_t *number)
{
	struct predecessors all = { .first = LARGE_ARRAY(uint32_t, graph->count + 2) };
	uint32_t edge_count = graph->first_edge[graph->count];

	for (uint32_t e = 0; e < edge_count; e++) {
		if (graph->edges[e] != TREE_EDGE)
			all.first[graph->edges[e]]++;
	}
	for (uint32_t i = 1; i <= graph->count + 1; i++)
		all.first[i] += all.first[i - 1];
	all.from = LARGE_ARRAY(uint32_t, all.first[graph->count + 1] + 1);
	for (uint32_t block = 0; block < graph->count; block++) {
		for (uint32_t e = graph->first_edge[block]; e < graph->first_edge[block + 1]; e++) {
			if (graph->edges[e] != TREE_EDGE)
				all.from[--all.first[graph->edges[e]]] = number[block];
		}
	}
	g_clear_pointer(&graph->edges, g_free);
	g_clear_pointer(&graph->first_edge, g_free);
	return all;
}

/* Two figures of a node, side by side because each step reads both. */
union scratch {
	struct {
		uint32_t ancestor; /* in the forest of the nodes that are done */
		uint32_t least;	   /* semidominator on the way there */
	};
	struct {
		uint32_t depth; /* in the dominator tree */
		uint32_t jump; /* an ancestor there, chosen so that any other is a few jumps away */
	};
};

/* The least semidominator from a node up to the first ancestor that is not done. The path is
 * shortened on the way back, for which its links are reversed on the way up. */
static uint32_t least_above(union scratch *nodes, uint32_t node, uint32_t undone)
{
	uint32_t below = 0;

	while (nodes[node].ancestor > undone) {
		uint32_t above = nodes[node].ancestor;
		nodes[node].ancestor = below;
		below = node;
		node = above;
	}
	union scratch top = nodes[node];
	while (below) {
		uint32_t next = nodes[below].ancestor;
		top.least = MIN(top.least, nodes[below].least);
		nodes[below] = top;
		below = next;
	}
	return top.least;
}

/* They take the place of `first`. */
static uint32_t *find_semidominators(struct predecessors all, uint32_t *parent, uint32_t count,
				     union scratch *nodes)
{
	uint32_t end = all.first[count + 1];

	for (uint32_t node = count; node > 0; node--) {
		uint32_t least = parent[node] & FROM_ROOT ? 0 : parent[node];

		parent[node] &= ~FROM_ROOT;
		for (uint32_t e = all.first[node]; least && e < end; e++) {
			uint32_t from = all.from[e];
			uint32_t found = from <= node ? from : least_above(nodes, from, node);
			least = MIN(least, found);
		}
		end = all.first[node];
		all.first[node] = least;
		nodes[node] = (union scratch){ .ancestor = parent[node], .least = least };
	}
	g_free(all.from);
	return all.first;
}

/* Climbing by single steps would take quadratic time on a list whose items an array holds too. */
static void settle_dominators(uint32_t *dominator, const uint32_t *semi, uint32_t count,
			      union scratch *nodes)
{
	nodes[0] = (union scratch){ .depth = 0, .jump = 0 };
	for (uint32_t node = 1; node <= count; node++) {
		uint32_t above = semi[node] ? dominator[node] : 0;
		while (above > semi[node])
			above = nodes[above].jump > semi[node] ? nodes[above].jump
							       : dominator[above];

		union scratch near = nodes[above], far = nodes[near.jump];
		bool doubles = near.depth - far.depth == far.depth - nodes[far.jump].depth;
		dominator[node] = above;
		nodes[node] = (union scratch){ .depth = near.depth + 1,
					       .jump = doubles ? far.jump : above };
	}
}

struct dominator_tree dominators_find(struct graph *graph, const uint8_t *is_entry)
{
	const uint32_t count = graph->count;
	struct numbering search = { graph, LARGE_ARRAY(uint32_t, count + 1),
				    LARGE_ARRAY(uint32_t, count + 1), 0,
				    ARRAY_OF(struct search_place) };

	for (uint32_t block = 0; block < count; block++) {
		if (!bit_is_set(is_entry, block))
			continue;
		if (!search.number[block])
			number_from(&search, block);
		search.parent[search.number[block]] |= FROM_ROOT;
	}
	for (uint32_t block = 0; block < count && search.count < count; block++) {
		if (!search.number[block])
			number_from(&search, block);
	}
	g_array_unref(search.path);

	struct predecessors predecessors = reverse_edges(graph, search.number);
	union scratch *nodes = LARGE_ARRAY(union scratch, count + 1);
	uint32_t *semi = find_semidominators(predecessors, search.parent, count, nodes);
	settle_dominators(search.parent, semi, count, nodes);
	g_free(nodes);

	struct dominator_tree tree = { .block = semi, .dominator = search.parent };
	for (uint32_t block = 0; block < count; block++)
		tree.block[search.number[block]] = block;
	g_free(search.number);
	return tree;
}

void dominators_clear(struct dominator_tree *tree)
{
	g_free(tree->block);
	g_free(tree->dominator);
}
