/* The scan, and the joining of tracked blocks, over a heap that the test lays out. */
#include <criterion/criterion.h>

#include "../support/made_memory.h"
#include "leaks/reach.h"
#include "leaks/scan.h"
#include "ptrace/tracee.h"

#define DATA 0x550000000000ULL
#define HEAP 0x560000000000ULL
#define MAPPING 0x570000000000ULL
#define REGION_BYTES (1 << 20)

/* Of the slots, the first BLOCKS are live. */
#define SLOT(index) (HEAP + 4096 + (uint64_t)(index)*256)
#define BLOCKS 4
#define BLOCK_BYTES 64

static struct memory_view *memory;
static struct block_table table;
static GArray *areas, *unread, *threads;
static struct block_list list;
static struct nodes nodes;
static struct graph graph;

static void lay_out(void)
{
	struct held_thread thread = { .tid = 1 };

	memory = made_memory_new();
	memory->is_still = true;
	made_memory_add(memory, DATA, REGION_BYTES, "/program");
	made_memory_add(memory, HEAP, REGION_BYTES, NULL);
	made_memory_add(memory, MAPPING, REGION_BYTES, NULL);
	for (int i = 0; i < BLOCKS; i++)
		block_table_add(&table, (struct span){ SLOT(i), SLOT(i) + BLOCK_BYTES }, 0);
	block_table_index(&table);
	areas = ARRAY_OF(struct span);
	g_array_append_val(areas, ((struct span){ HEAP, HEAP + REGION_BYTES }));
	unread = ARRAY_OF(struct span);
	threads = ARRAY_OF(struct held_thread);
	g_array_append_val(threads, thread);
	list = (struct block_list){ .blocks = g_new(struct listed_block, 2UL * BLOCKS),
				    .stacks =
					    g_array_new(FALSE, TRUE, sizeof(struct listed_stack)) };
	nodes.list = &list;
	nodes.threads = threads;
}

static void clear_all(void)
{
	graph_clear(&graph);
	nodes_clear(&nodes);
	block_list_clear(&list);
	block_table_clear(&table);
	g_array_unref(areas);
	g_array_unref(unread);
	g_array_unref(threads);
	memory_view_close(memory);
}

TestSuite(walked, .init = lay_out, .fini = clear_all);

static void put(uint64_t address, uint64_t pointer)
{
	memcpy(made_memory_at(memory, address), &pointer, sizeof(pointer));
}

static void run(struct scan scan)
{
	struct error err;

	scan.memory = memory;
	scan.max_memory_bytes = 1 << 20;
	cr_assert_eq(scan_run(&scan, &err, &graph), 0, "%s", err.text);
}

static void scan_table(const GArray *held)
{
	run((struct scan){
		.blocks = &table, .heap_areas = areas, .unread = unread, .threads = held });
}

/* "0>1" is a strong edge and "0~1" a weak one. A root is g for a global and u for other memory. */
static void expect_graph(const char *expected)
{
	g_autoptr(GString) found = g_string_new(NULL);

	for (uint32_t from = 0; from < graph.count; from++) {
		for (uint32_t e = graph.first_edge[from]; e < graph.first_edge[from + 1]; e++)
			g_string_append_printf(found, "%u%c%u ", from,
					       graph.edges[e] & WEAK_EDGE ? '~' : '>',
					       edge_block(graph.edges[e]));
	}
	FOR_EACH(const struct root_pointer, root, graph.roots)
		g_string_append_printf(found, "%c%c%u ", " gteurk"[root_kind(root->root)],
				       root -> is_weak ? '~' : '>', (unsigned)root->block);
	cr_expect_str_eq(g_strchomp(found->str), expected, "found %s, not %s", found->str,
			 expected);
}

Test(walked, only_a_plain_pointer_to_a_start_is_strong)
{
	put(SLOT(0), SLOT(1));
	put(SLOT(0) + 8, SLOT(2) + 8);
	put(SLOT(0) + 16, SLOT(3) | 1ULL << 60);
	put(SLOT(1) + 3, SLOT(0));
	put(SLOT(1) + 16, SLOT(2) + BLOCK_BYTES);
	put(SLOT(2), SLOT(0) + 1);
	put(SLOT(2) + 8, SLOT(0));
	put(SLOT(3), SLOT(3));
	scan_table(threads);
	expect_graph("0>1 0~2 0~3 1~0 1~2 2>0");
}

Test(walked, a_running_process_is_not_searched_for_unaligned_pointers)
{
	memory->is_still = false;
	put(SLOT(1) + 3, SLOT(0));
	put(SLOT(1) + 16, SLOT(2));
	scan_table(NULL);
	expect_graph("1>2");
}

Test(walked, every_global_is_a_root_but_few_words_of_a_mapping_are)
{
	for (uint64_t i = 0; i < 1000; i++)
		put(MAPPING + 8 * i, SLOT(1) + (i < 500 ? 8 : 0));
	put(DATA, SLOT(1));
	put(DATA + 64, SLOT(1));
	scan_table(threads);
	expect_graph("g>1 g>1 u~1 u>1");
}

Test(walked, of_the_heap_only_blocks_and_unread_spans_are_read)
{
	g_array_append_val(unread, ((struct span){ SLOT(2000), SLOT(2001) }));
	put(SLOT(0) + BLOCK_BYTES, SLOT(1));
	put(SLOT(1999), SLOT(2));
	put(SLOT(2000), SLOT(3));
	scan_table(threads);
	expect_graph("u~3");
}

Test(walked, a_thread_in_the_allocator_holds_what_it_works_on)
{
	struct user_regs_struct *registers =
		&g_array_index(threads, struct held_thread, 0).registers;

	system_call_forget(registers);
	memcpy(registers, (uint64_t[]){ SLOT(0) - 16, SLOT(BLOCKS) - 16 }, 16);
	put(SLOT(BLOCKS), SLOT(1));
	scan_table(threads);
	expect_graph("u~1 r~0 r~0");
}

Test(walked, so_does_one_that_merges_a_fastbin)
{
	struct user_regs_struct *registers =
		&g_array_index(threads, struct held_thread, 0).registers;

	system_call_forget(registers);
	memcpy(registers, &(uint64_t){ SLOT(0) - 16 }, 8);
	put(SLOT(0), (SLOT(2) - 16) ^ SLOT(0) >> 12);
	put(SLOT(2), SLOT(1) - 16);
	put(SLOT(1), SLOT(0) - 16);
	scan_table(threads);
	expect_graph("r~0 r~0 r~2 r~1");
}

static void track(uint64_t address, uint64_t size_bytes)
{
	list.blocks[list.count] = (struct listed_block){ .address = address,
							 .born_ns = list.count,
							 .size_bytes = size_bytes,
							 .stack = list.count };
	g_array_set_size(list.stacks, ++list.count);
}

/* A letter for each tracked block: Reachable, leaked Directly or Indirectly, or left out. */
static struct reach *expect_verdicts(const char *expected)
{
	g_autoptr(GString) found = g_string_new(NULL);

	nodes_begin(&nodes, memory);
	nodes_join(&nodes, &table, areas, unread);
	run((struct scan){ NULL, nodes.blocks, nodes.areas, nodes.unread, threads,
			   .nodes = &nodes });

	struct reach *reach = reach_new(&graph, &nodes, UINT64_MAX);
	g_autoptr(GArray) tally = reach_tally(reach, (bool[2 * BLOCKS]){ 0 });
	FOR_EACH(const struct stack_leaks, stack, tally)
		g_string_append(found, stack->reachable_blocks	       ? "R"
				       : stack->leaked.blocks	       ? "D"
				       : stack->leaked.indirect_blocks ? "I"
								       : "-");
	cr_expect_str_eq(found->str, expected, "found %s, not %s", found->str, expected);
	return reach;
}

Test(walked, untracked_blocks_pass_on_holders_and_losses)
{
	track(SLOT(1), 10);
	track(SLOT(3), 10);
	put(DATA, SLOT(0));
	put(SLOT(0), SLOT(1));
	put(SLOT(2), SLOT(3));
	AUTO(reach_free) struct reach *reach = expect_verdicts("RI");

	struct chain chain = g_array_index(reach->samples, struct holder_samples, 0).chains[0];
	cr_expect(chain.root == root_make(ROOT_GLOBAL, DATA) && chain.via == NO_STACK);
	cr_expect(nodes.is_walked && nodes.blocks == &table);
}

Test(walked, a_tracked_blocks_slack_is_read_but_cannot_be_pointed_to)
{
	track(SLOT(0), 10);
	track(SLOT(1), 10);
	track(SLOT(2) + 32, 10);
	track(SLOT(3), 10);
	put(DATA, SLOT(0));
	put(DATA + 8, SLOT(3) + 32);
	put(SLOT(0) + BLOCK_BYTES - 8, SLOT(1));
	put(SLOT(1), SLOT(2) + 32);
	reach_free(expect_verdicts("RRRD"));
	cr_expect(nodes.blocks == &table);
}

Test(walked, blocks_of_a_pool_or_of_other_memory_are_added)
{
	track(SLOT(0), 8);
	track(SLOT(0) + 32, 8);
	track(SLOT(1), 8);
	track(MAPPING, 8);
	put(SLOT(0) + 48, SLOT(1));
	put(SLOT(1), SLOT(0) + 32);
	put(SLOT(BLOCKS), MAPPING);
	reach_free(expect_verdicts("DRRD"));
	cr_expect(!nodes.is_walked && nodes.blocks->count == BLOCKS + 2);
}

Test(walked, a_walk_that_calls_a_tracked_block_free_is_not_believed)
{
	track(SLOT(0), 8);
	track(SLOT(1), 8);
	track(SLOT(BLOCKS), 8);
	put(SLOT(BLOCKS + 1), SLOT(0));
	AUTO(reach_free) struct reach *reach = expect_verdicts("RD-");
	cr_expect(reach->left_out == 1 && !nodes.is_walked);
}

static void track_one_being_allocated(void)
{
	struct user_regs_struct *registers =
		&g_array_index(threads, struct held_thread, 0).registers;

	system_call_forget(registers);
	memcpy(registers, &(uint64_t){ SLOT(1) + 128 }, 8);
	track(SLOT(0), 8);
	track(SLOT(1) + 128, 8);
	track(SLOT(3), 8);
	put(SLOT(BLOCKS + 1), SLOT(0));
	put(SLOT(1) + 128, SLOT(3));
}

Test(walked, but_it_is_if_a_thread_is_still_allocating_that_block)
{
	track_one_being_allocated();
	AUTO(reach_free) struct reach *reach = expect_verdicts("D-R");
	cr_expect(!reach->left_out && nodes.is_walked && nodes.blocks == &table);
}

Test(walked, such_a_block_is_not_added_with_others)
{
	track_one_being_allocated();
	track(MAPPING, 8);
	reach_free(expect_verdicts("D-RD"));
}

static bool completes_with(uint64_t address)
{
	g_array_append_val(unread, ((struct span){ SLOT(2000), SLOT(2001) }));
	track(SLOT(0), 8);
	track(SLOT(2000), 10);
	track(address, 8);
	nodes_begin(&nodes, memory);
	nodes_join(&nodes, &table, areas, unread);
	return nodes_complete_walk(&nodes, &table, unread);
}

Test(walked, tracked_blocks_in_unread_spans_complete_the_walk)
{
	cr_assert(completes_with(SLOT(1)));
	cr_expect(nodes.blocks == &table && table.count == BLOCKS + 1);
	cr_expect_eq(nodes_tracked(&nodes, block_table_find(&table, SLOT(2000)))->size_bytes + 0,
		     10);
}

Test(walked, those_of_another_allocator_do_not)
{
	cr_expect(!completes_with(MAPPING) && table.count == BLOCKS);
}

Test(walked, nor_do_those_of_a_pool)
{
	cr_expect(!completes_with(SLOT(0) + 32) && table.count == BLOCKS);
}

Test(walked, nor_do_disputed_ones)
{
	cr_expect(!completes_with(SLOT(BLOCKS)) && table.count == BLOCKS);
}
