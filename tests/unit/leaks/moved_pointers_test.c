#include <criterion/criterion.h>

#include "leaks/moved_pointers.h"
#include "support/made_memory.h"

#define VARIABLES 0x10000
#define HEAP 0x20000
#define BLOCK_BYTES 64ULL

enum {
	OLD_HEAD,
	NEW_HEAD,
	QUEUE,
	TAIL,
	INNER_HEAD,
	BLOCKS
};

static uint64_t address_of(uint32_t block)
{
	return HEAP + block * BLOCK_BYTES;
}

Test(moved_pointers, a_head_that_moved_on_gets_a_root_and_nothing_else_does)
{
	AUTO(memory_view_close) struct memory_view *memory = made_memory_new();
	uint64_t *variables = made_memory_add(memory, VARIABLES, 4096, "/bin/program");
	made_memory_add(memory, HEAP, 4096, NULL);
	uint64_t *queue = made_memory_at(memory, address_of(QUEUE));
	struct block_table table = { 0 };
	struct graph graph = { .count = BLOCKS,
			       .first_edge = g_new0(uint32_t, BLOCKS + 1),
			       .edges = g_new(uint32_t, 1),
			       .roots = ARRAY_OF(struct root_pointer) };

	for (uint32_t i = 0; i < BLOCKS; i++) {
		block_table_add(&table, (struct span){ address_of(i), address_of(i + 1) }, 0);
		graph.first_edge[i + 1] = i >= QUEUE;
	}
	block_table_index(&table);
	graph.edges[0] = TAIL;
	graph_add_root(&graph, OLD_HEAD, root_make(ROOT_GLOBAL, VARIABLES));
	graph_add_root(&graph, QUEUE, root_make(ROOT_GLOBAL, VARIABLES + 8));

	variables[0] = address_of(NEW_HEAD);
	variables[1] = address_of(QUEUE);
	queue[0] = address_of(INNER_HEAD);
	queue[1] = address_of(TAIL);
	moved_pointers_add(memory, &table, &graph);

	const struct root_pointer *roots = (const void *)graph.roots->data;
	cr_assert_eq(graph.roots->len, 4);
	cr_expect(roots[2].root == roots[0].root && roots[2].block == NEW_HEAD &&
		  !roots[2].is_weak);
	cr_expect(roots[3].root == roots[1].root && roots[3].block == INNER_HEAD &&
		  roots[3].is_weak);
	graph_clear(&graph);
	block_table_clear(&table);
}
