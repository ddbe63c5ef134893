#include "look/probable.h"

#include <criterion/criterion.h>

#define MOST_TEST_BLOCKS 1024
#define NAMELESS 0

/* Stack N of the list has node 100 + N. */
static struct {
	struct look *look;
	struct block_table table;
	uint32_t holding_of[MOST_TEST_BLOCKS];
	struct listed_block listed[MOST_TEST_BLOCKS];
	struct block_list tracked;
	uint64_t next_address;
} heap;

static struct look *look_with(const char *first_holder, const char *second_holder)
{
	struct look *look = look_new();
	const char *holders[] = { first_holder, second_holder };

	g_array_append_val(look->types, ((struct type_stats){ .name = "Order" }));
	for (uint32_t i = 0; i < 2; i++) {
		struct holding holding = { .holder = i, .probable_node = NO_NODE };
		g_array_append_val(look->holders, ((struct holder_stats){ .name = holders[i] }));
		g_array_append_val(look->holdings, holding);
	}
	return look;
}

static void set_up(void)
{
	heap.look = look_with("g_orders", "g_spares");
	heap.next_address = 0x10010;
	heap.tracked.blocks = heap.listed;
	heap.tracked.stacks = ARRAY_OF(struct listed_stack);
	for (uint32_t i = 0; i < 3; i++)
		g_array_append_val(heap.tracked.stacks,
				   ((struct listed_stack){ i ? 100 + i : NO_NODE, STACK_CUT }));
}

static void tear_down(void)
{
	look_unref(heap.look);
	block_table_clear(&heap.table);
	g_array_unref(heap.tracked.stacks);
}

TestSuite(probable, .init = set_up, .fini = tear_down);

static uint64_t add_block(uint32_t holding, uint64_t usable_bytes)
{
	uint64_t address = heap.next_address;

	heap.holding_of[heap.table.count] = holding;
	block_table_add(&heap.table, (struct span){ address, address + usable_bytes }, 0);
	heap.next_address += 0x10000;
	return address;
}

static void track(uint64_t address, uint64_t asked_bytes, uint32_t stack)
{
	heap.listed[heap.tracked.count++] = (struct listed_block){ .address = address,
								   .size_bytes = asked_bytes,
								   .stack = stack };
}

static void add_older(int count, uint32_t holding, uint64_t usable_bytes)
{
	while (count--)
		add_block(holding, usable_bytes);
}

static void add_tracked(int count, uint32_t holding, uint64_t usable_bytes, uint32_t stack)
{
	while (count--)
		track(add_block(holding, usable_bytes), usable_bytes - 4, stack);
}

static const struct holding *holding_in(const struct look *look, uint32_t index)
{
	return &g_array_index(look->holdings, struct holding, index);
}

static const struct holding *assigned(uint32_t index)
{
	probable_assign(heap.look, &heap.table, heap.holding_of, &heap.tracked, true);
	return holding_in(heap.look, index);
}

Test(probable, older_blocks_get_the_stack_of_tracked_ones_of_their_holding_and_size)
{
	add_older(50, 0, 104);
	add_tracked(3, 0, 104, 1);
	add_older(7, 1, 104);

	cr_expect_eq(assigned(0)->probable_node, 101);
	cr_expect_eq(assigned(0)->probable_end, STACK_CUT);
	cr_expect_eq(assigned(0)->older_blocks, 50);
	cr_expect_eq(assigned(0)->older_bytes, 5200);
	cr_expect_eq(assigned(1)->probable_node, NO_NODE);
	cr_expect_eq(assigned(1)->older_blocks, 7);
}

Test(probable, tracked_blocks_of_another_size_say_nothing)
{
	add_older(50, 0, 104);
	add_tracked(200, 0, 120, 1);

	cr_expect_eq(assigned(0)->probable_node, NO_NODE);
}

Test(probable, it_goes_by_older_bytes_and_not_by_how_many_are_tracked)
{
	add_older(100, 0, 24);
	add_tracked(300, 0, 24, 1);
	for (uint64_t size_bytes = 1000; size_bytes < 1100; size_bytes += 16) {
		add_older(3, 0, size_bytes);
		add_tracked(1, 0, size_bytes, 2);
	}
	cr_expect_eq(assigned(0)->probable_node, 102);
}

Test(probable, no_stack_is_named_until_one_explains_most)
{
	add_older(50, 0, 104);
	add_tracked(11, 0, 104, 1);
	add_tracked(9, 0, 104, 2);
	cr_expect_eq(assigned(0)->probable_node, NO_NODE);

	add_tracked(30, 0, 104, 2);
	cr_expect_eq(assigned(0)->probable_node, 102);

	add_tracked(30, 0, 104, NAMELESS);
	cr_expect_eq(assigned(0)->probable_node, NO_NODE);
}

Test(probable, a_holding_with_no_older_blocks_has_no_stack)
{
	add_tracked(10, 0, 104, 1);

	cr_expect_eq(assigned(0)->probable_node, NO_NODE);
	cr_expect_eq(assigned(0)->older_blocks, 0);
}

Test(probable, a_tracked_block_counts_only_at_its_address_and_with_a_size_that_fits)
{
	track(add_block(0, 1000) + 16, 984, 1);
	track(add_block(0, 1000), 1001, 1);
	track(add_block(0, 1000), 24, 1);
	track(8, 1000, 1);
	track(heap.next_address, 1000, 1);

	cr_expect_eq(assigned(0)->older_blocks, 3);
	cr_expect_eq(assigned(0)->probable_node, NO_NODE);
}

Test(probable, a_size_may_have_been_rounded_up_to_an_alignment)
{
	heap.next_address = 0x10000;
	track(add_block(0, 4096), 10, 1);

	cr_expect_eq(assigned(0)->older_blocks, 0);
}

Test(probable, under_sampling_there_is_a_stack_but_no_count_of_older_blocks)
{
	add_older(50, 0, 104);
	add_tracked(1, 0, 104, 1);
	probable_assign(heap.look, &heap.table, heap.holding_of, &heap.tracked, false);

	cr_expect_eq(holding_in(heap.look, 0)->probable_node, 101);
	cr_expect_eq(holding_in(heap.look, 0)->older_blocks, NOT_MEASURED);
	cr_expect_eq(holding_in(heap.look, 0)->older_bytes, NOT_MEASURED);
}

Test(probable, a_later_look_inherits_by_name)
{
	add_older(50, 0, 104);
	add_tracked(3, 0, 104, 1);
	assigned(0);

	AUTO(look_unref) struct look *later = look_with("g_spares", "g_orders");
	probable_inherit(later, heap.look);

	cr_expect_eq(holding_in(later, 0)->probable_node, NO_NODE);
	cr_expect_eq(holding_in(later, 1)->probable_node, 101);
}

Test(probable, objects_from_a_free_list_get_the_line_that_enlarged_their_container)
{
	*look_type(heap.look, 0) = (struct type_stats){ .name = "dict", .kind = TYPE_PYTHON };
	g_array_append_val(heap.look->types,
			   ((struct type_stats){ .name = "list items", .kind = TYPE_CONTAINER }));
	g_array_append_val(heap.look->holdings, ((struct holding){ .type = 1, .holder = 0 }));
	for (uint32_t holder = 0; holder < 2; holder++) {
		look_holder(heap.look, holder)->root = ROOT_GLOBAL;
		add_older(10, holder, 64);
		add_tracked(10, holder, 64, 1);
	}
	add_tracked(1, 2, 4096, 2);

	cr_expect_eq(assigned(0)->probable_node, 102);
	cr_expect_eq(assigned(1)->probable_node, NO_NODE);
}
