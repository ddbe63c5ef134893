#include <criterion/criterion.h>

#include "leaks/block_index.h"
#include "leaks/footprint.h"
#include "leaks/graph.h"

#define BLOCKS 12

/* Block i has stack i and was born at time i. Bit j of leads[i] is set if i leads to j. */
static struct graph random_graph(GRand *random, uint32_t *leads)
{
	struct graph graph = { .blocks = g_new(struct listed_block, BLOCKS),
			       .count = BLOCKS,
			       .first_edge = g_new0(uint32_t, BLOCKS + 1),
			       .edges = g_new(uint32_t, 2UL * BLOCKS),
			       .roots = g_new(uint64_t, BLOCKS) };

	for (uint32_t i = 0, edges = 0; i < BLOCKS; i++) {
		graph.blocks[i] =
			(struct listed_block){ .born_ns = i, .size_bytes = 10, .stack = i };
		graph.roots[i] = g_rand_int(random) % 10 ? NO_ROOT : root_make(ROOT_GLOBAL, i);
		leads[i] = 1U << i;
		for (uint32_t n = g_rand_int(random) % 3; n > 0; n--) {
			graph.edges[edges] = g_rand_int(random) % BLOCKS;
			leads[i] |= 1U << graph.edges[edges++];
		}
		graph.first_edge[i + 1] = edges;
	}
	for (int via = 0; via < BLOCKS; via++) {
		for (int i = 0; i < BLOCKS; i++)
			leads[i] |= leads[i] >> via & 1 ? leads[via] : 0;
	}
	return graph;
}

Test(leak_graph, each_block_is_judged_by_the_definitions)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autoptr(GArray) stacks = g_array_new(FALSE, TRUE, sizeof(struct listed_stack));
	g_array_set_size(stacks, BLOCKS);

	for (int round = 0; round < 3000; round++) {
		uint32_t leads[BLOCKS], reached = 0, excused = 0, indirect = 0;
		bool suppressed[BLOCKS];
		struct graph graph = random_graph(random, leads);
		for (int i = 0; i < BLOCKS; i++) {
			suppressed[i] = g_rand_int(random) % 20 == 0;
			reached |= graph.roots[i] == NO_ROOT ? 0 : leads[i];
			excused |= suppressed[i] ? leads[i] : 0;
			for (int j = 0; j < BLOCKS; j++)
				indirect |= leads[i] & (i < j || !(leads[j] >> i & 1)) << j;
		}

		AUTO(reach_free) struct reach *reach = reach_new(&graph, stacks, UINT64_MAX);
		g_autoptr(GArray) tally = reach_tally(reach, suppressed);
		uint32_t lost = ~reached & ~excused;
		for (int i = 0; i < BLOCKS; i++) {
			const struct stack_leaks *stack =
				&g_array_index(tally, struct stack_leaks, i);
			cr_assert_eq(stack->reachable_blocks, reached >> i & 1);
			cr_assert_eq(stack->suppressed_blocks, (~reached & excused) >> i & 1);
			cr_assert_eq(stack->leaked.blocks, (lost & ~indirect) >> i & 1);
			cr_assert_eq(stack->leaked.indirect_blocks, (lost & indirect) >> i & 1);
		}
		graph_clear(&graph);
	}
}

Test(block_index, every_byte_of_a_block_finds_it_and_no_other_byte_does)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct block_list list = { .blocks = g_new(struct listed_block, 5000), .count = 5000 };
	uint64_t address = 4096;

	for (size_t i = list.count; i-- > 0;) {
		uint64_t size = g_rand_int(random) % (1U << g_rand_int(random) % 24);
		list.blocks[i] = (struct listed_block){ .address = address, .size_bytes = size };
		address =
			block_end(&list.blocks[i]) + (i % 2 ? 0 : 1ULL << g_rand_int(random) % 32);
	}
	blocks_sort(&list);
	struct block_index index;
	block_index_init(&index, &list);

	for (uint32_t i = 0; i < list.count; i++) {
		uint64_t end = block_end(&list.blocks[i]);
		bool touches_next = i + 1 < list.count && list.blocks[i + 1].address == end;
		cr_assert_eq(block_index_find(&index, list.blocks[i].address), i);
		cr_assert_eq(block_index_find(&index, end - 1), i);
		cr_assert_eq(block_index_find(&index, end), touches_next ? i + 1 : NO_BLOCK);
		cr_assert(touches_next || block_index_find_beside(&index, end) == i);
	}
	cr_expect_eq(block_index_find(&index, 4095), NO_BLOCK);
	cr_expect_eq(block_index_find_beside(&index, 4088), 0);
	cr_expect_eq(block_index_find_beside(&index, 4087), NO_BLOCK);
	block_index_clear(&index);
	block_list_clear(&list);
}

Test(footprint, memory_is_in_it_from_a_block_until_it_is_mapped_anew)
{
	const uint64_t start = (1ULL << 40) + 48, bytes = 5 << 20, hole = (1ULL << 40) + (1 << 21);
	struct allowance budget = { .limit_bytes = 1 << 20 };
	struct footprint *footprint = footprint_new(&budget, false);

	footprint_see(footprint,
		      &(struct event){ .kind = EVENT_ALLOC, .block = { start, bytes, 0 } });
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
