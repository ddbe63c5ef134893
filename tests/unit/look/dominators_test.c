#include <criterion/criterion.h>

#include "look/dominators.h"
#include "look/graphs.h"

#define MOST_NODES 40
#define NOBODY UINT32_MAX

struct small_graph {
	uint32_t count;
	size_t edge_count;
	struct test_edge edges[4 * MOST_NODES];
	uint8_t is_entry[MOST_NODES / 8 + 1];
};

/* A bit for each node that can be reached without passing through one. */
static uint64_t reachable_without(const struct small_graph *graph, uint32_t avoided)
{
	uint64_t reached = 0, before;

	for (uint32_t i = 0; i < graph->count; i++)
		reached |= (uint64_t)(i != avoided && bit_is_set(graph->is_entry, i)) << i;
	do {
		before = reached;
		for (size_t i = 0; i < graph->edge_count; i++) {
			if (graph->edges[i].to != avoided)
				reached |= (reached >> graph->edges[i].from & 1)
					   << graph->edges[i].to;
		}
	} while (reached != before);
	return reached;
}

static struct small_graph random_graph(GRand *random)
{
	struct small_graph graph = { .count = g_rand_int_range(random, 1, MOST_NODES + 1) };

	graph.edge_count = g_rand_int_range(random, 0, 3 * (int)graph.count);
	for (size_t i = 0; i < graph.edge_count; i++)
		graph.edges[i] = (struct test_edge){ g_rand_int(random) % graph.count,
						     g_rand_int(random) % graph.count };
	for (uint32_t i = graph.count; i-- > 0;) {
		if (!(reachable_without(&graph, NOBODY) >> i & 1) || g_rand_int(random) % 20 == 0)
			bit_set(graph.is_entry, i);
	}
	return graph;
}

Test(dominators, a_block_is_under_exactly_those_that_it_cannot_be_reached_without)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(14);

	for (int round = 0; round < 500; round++) {
		struct small_graph small = random_graph(random);
		struct graph graph = graph_of(small.count, small.edges, small.edge_count);
		struct dominator_tree tree = dominators_find(&graph, small.is_entry);
		uint64_t under[MOST_NODES] = { 0 }, all = (1ULL << small.count) - 1;

		for (uint32_t node = 1; node <= small.count; node++) {
			cr_assert_lt(tree.dominator[node], node);
			for (uint32_t above = node; above; above = tree.dominator[above])
				under[tree.block[above]] |= 1ULL << tree.block[node];
		}
		for (uint32_t i = 0; i < small.count; i++)
			cr_assert_eq(under[i], all & ~reachable_without(&small, i), "round %d",
				     round);
		dominators_clear(&tree);
	}
}

/* Recursion would overflow the stack here, and a climb by single steps would not end in time. */
Test(dominators, a_long_list_whose_items_an_array_holds_too, .timeout = 60)
{
	enum {
		OWNER,
		ARRAY,
		FIRST_NODE,
		LENGTH = 400000,
		COUNT = FIRST_NODE + 2 * LENGTH
	};
	g_autoptr(GArray) edges = ARRAY_OF(struct test_edge);
	g_autofree uint8_t *is_entry = g_malloc0(COUNT / 8 + 1);

	bit_set(is_entry, OWNER);
	g_array_append_vals(edges, (struct test_edge[]){ { OWNER, FIRST_NODE }, { OWNER, ARRAY } },
			    2);
	for (uint32_t node = FIRST_NODE; node < COUNT; node += 2) {
		struct test_edge three[] = { { node, node + 1 },
					     { ARRAY, node + 1 },
					     { node, node + 2 } };
		g_array_append_vals(edges, three, node + 2 < COUNT ? 3 : 2);
	}

	struct graph graph = graph_of(COUNT, (void *)edges->data, edges->len);
	struct dominator_tree tree = dominators_find(&graph, is_entry);
	uint32_t wrong = 0;
	for (uint32_t node = 2; node <= COUNT; node++) {
		uint32_t block = tree.block[node];
		uint32_t expected = block % 2 || block == FIRST_NODE ? OWNER : block - 2;
		wrong += tree.block[tree.dominator[node]] != expected;
	}
	cr_expect_eq(wrong, 0);
	dominators_clear(&tree);
}
