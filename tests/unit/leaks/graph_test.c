#include <criterion/criterion.h>

#include "leaks/footprint.h"
#include "leaks/reach.h"

#define BLOCKS 12

/* Bit j of leads[i] is set if i leads to j. */
static struct graph random_graph(GRand *random, uint32_t *leads)
{
	struct graph graph = { .count = BLOCKS,
			       .first_edge = g_new0(uint32_t, BLOCKS + 1),
			       .edges = g_new(uint32_t, 2UL * BLOCKS),
			       .roots = ARRAY_OF(struct root_pointer) };

	for (uint32_t i = 0, edges = 0; i < BLOCKS; i++) {
		if (g_rand_int(random) % 10 == 0)
			graph_add_root(&graph, i, root_make(ROOT_GLOBAL, i));
		leads[i] = 1U << i;
		for (uint32_t n = g_rand_int(random) % 3; n > 0; n--) {
			graph.edges[edges] = g_rand_int(random) % BLOCKS;
			leads[i] |= 1U << graph.edges[edges];
			graph.edges[edges++] |= g_rand_int(random) & WEAK_EDGE;
		}
		graph.first_edge[i + 1] = edges;
	}
	for (int via = 0; via < BLOCKS; via++) {
		for (int i = 0; i < BLOCKS; i++)
			leads[i] |= leads[i] >> via & 1 ? leads[via] : 0;
	}
	return graph;
}

/* Block i has stack i and was born at time i, if it is tracked. */
Test(leak_graph, each_block_is_judged_by_the_definitions)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autoptr(GArray) stacks = g_array_new(FALSE, TRUE, sizeof(struct listed_stack));
	g_autoptr(GArray) disputed = ARRAY_OF(uint32_t);
	struct listed_block blocks[BLOCKS];
	uint32_t listed[BLOCKS];
	struct block_list list = { .blocks = blocks,
				   .count = BLOCKS,
				   .stacks = g_array_set_size(stacks, BLOCKS) };
	struct nodes nodes = { &list, .listed = listed, .disputed = disputed };

	for (int round = 0; round < 6000; round++) {
		uint32_t leads[BLOCKS], reached = 0, excused = 0, indirect = 0;
		uint32_t tracked = round % 2 ? g_rand_int(random) : UINT32_MAX;
		bool suppressed[BLOCKS];
		struct graph graph = random_graph(random, leads);

		FOR_EACH(const struct root_pointer, root, graph.roots)
			reached |= leads[root->block];
		for (uint32_t i = 0; i < BLOCKS; i++) {
			bool is_tracked = tracked >> i & 1;
			blocks[i] =
				(struct listed_block){ .born_ns = i, .size_bytes = 10, .stack = i };
			listed[i] = is_tracked ? i : NO_BLOCK;
			suppressed[i] = g_rand_int(random) % 20 == 0;
			excused |= is_tracked && suppressed[i] ? leads[i] : 0;
			for (uint32_t j = 0; j < BLOCKS; j++)
				indirect |= leads[i] &
					    ((is_tracked && i < j) || !(leads[j] >> i & 1)) << j;
		}

		AUTO(reach_free) struct reach *reach = reach_new(&graph, &nodes, UINT64_MAX);
		g_autoptr(GArray) tally = reach_tally(reach, suppressed);
		uint32_t lost = tracked & ~reached & ~excused;
		for (int i = 0; i < BLOCKS; i++) {
			const struct stack_leaks *stack =
				&g_array_index(tally, struct stack_leaks, i);
			cr_assert_eq(stack->reachable_blocks, (tracked & reached) >> i & 1);
			cr_assert_eq(stack->suppressed_blocks,
				     (tracked & ~reached & excused) >> i & 1);
			cr_assert_eq(stack->leaked.blocks, (lost & ~indirect) >> i & 1);
			cr_assert_eq(stack->leaked.indirect_blocks, (lost & indirect) >> i & 1);
		}
		graph_clear(&graph);
	}
}

Test(footprint, memory_is_in_it_from_a_block_until_it_is_mapped_anew)
{
	const uint64_t start = (1ULL << 40) + 48, bytes = 5 << 20, hole = (1ULL << 40) + (1 << 21);
	struct allowance budget = { .limit_bytes = 1 << 20 };
	struct footprint *footprint = footprint_new(&budget, false);

	footprint_see(footprint,
		      &(struct event){ .kind = EVENT_ALLOC, .block = { start, bytes, 0, 0 } });
	footprint_see(footprint,
		      &(struct event){ .kind = EVENT_MAP,
				       .mapping = { .address = hole, .size_bytes = 4096 } });
	for (uint64_t at = start - 48; at < start + bytes + 4096; at += 8)
		cr_assert_eq(footprint_has(footprint, at), at - start < bytes && at - hole >= 4096);

	footprint_see(footprint, &(struct event){ .kind = EVENT_UNMAP,
						  .mapping = { .size_bytes = 1ULL << 46 } });
	cr_expect_not(footprint_has(footprint, start));
	cr_expect_eq(budget.used_bytes, 0);
	footprint_free(footprint);
}
