#include <criterion/criterion.h>

#include "support/made_memory.h"
#include "support/made_python.h"
#include "walkers/pymalloc/pool.h"

static struct pool_header *orders_pool(struct made_python *made)
{
	return made_memory_at(made->memory, made->orders_pool);
}

static const char *type_at(struct python_reading *reading, uint64_t address)
{
	uint32_t block = block_table_find(&reading->table, address);

	return block == NO_BLOCK
		       ? "none"
		       : typer_type(reading->typer, reading->table.blocks[block].type)->name;
}

static unsigned strong_edges_to(struct python_reading *reading, uint64_t address)
{
	const struct graph *graph = &reading->graph;
	uint32_t block = block_table_find(&reading->table, address);
	unsigned count = 0;

	for (uint32_t e = 0; e < graph->first_edge[graph->count]; e++)
		count += graph->edges[e] == block;
	return count;
}

Test(pymalloc, every_live_block_is_found)
{
	AUTO(made_python_free) struct made_python *made = made_python_new();
	AUTO(python_reading_free) struct python_reading *reading = made_python_read(made, 11);

	cr_assert_eq(reading->table.count, made->blocks->len);
	for (uint32_t i = 0; i < made->blocks->len; i++) {
		struct span found = block_span(&reading->table.blocks[i]);
		cr_expect_arr_eq(&found, &g_array_index(made->blocks, struct span, i),
				 sizeof(found));
	}
	cr_expect_eq(reading->unread_bytes, 0);
}

Test(pymalloc, a_pool_whose_list_is_a_ring_is_unread_and_the_others_are_read)
{
	AUTO(made_python_free) struct made_python *made = made_python_new();
	made_python_put(made, orders_pool(made)->first_free, orders_pool(made)->first_free);
	AUTO(python_reading_free) struct python_reading *reading = made_python_read(made, 11);

	cr_expect_eq(reading->unread_bytes, SMALL_POOL_BYTES);
	cr_expect_eq(reading->table.count, made->blocks->len - orders_pool(made)->live_count);
}

Test(pymalloc, a_count_may_be_off_by_one_only_where_a_thread_was_stopped_in_it)
{
	for (int is_busy = 0; is_busy <= 1; is_busy++) {
		AUTO(made_python_free) struct made_python *made = made_python_new();
		orders_pool(made)->live_count++;
		made->memory->has_busy_thread = is_busy;
		AUTO(python_reading_free)
		struct python_reading *reading = made_python_read(made, 11);

		cr_expect_eq(reading->unread_bytes, is_busy ? 0 : SMALL_POOL_BYTES);
	}
}

Test(pymalloc, objects_and_their_parts_are_named)
{
	AUTO(made_python_free) struct made_python *made = made_python_new();
	AUTO(python_reading_free) struct python_reading *reading = made_python_read(made, 11);
	const struct python_globals *globals = reading->roots.globals;

	cr_expect_str_eq(type_at(reading, made->orders[0]), "Order");
	cr_expect_str_eq(type_at(reading, memory_view_word(made->memory, made->orders[0] - 32)),
			 "Order attributes");
	cr_assert_eq(globals->variables->len, 3); /* with __name__ */
	g_autofree char *name = python_global_name(
		globals, &g_array_index(globals->variables, struct python_global, 1));
	cr_expect_str_eq(name, "shop.ORDERS");
}

Test(pymalloc, neither_the_collectors_links_nor_items_left_over_are_references)
{
	AUTO(made_python_free) struct made_python *made = made_python_new();
	AUTO(python_reading_free) struct python_reading *reading = made_python_read(made, 11);

	for (size_t i = 0; i < MADE_ORDERS; i++)
		cr_expect_eq(strong_edges_to(reading, made->orders[i]), 1);
	cr_expect_eq(strong_edges_to(reading, made->garbage), 0);
}

Test(pymalloc, items_that_have_moved_out_of_the_walked_blocks_are_still_followed)
{
	AUTO(made_python_free) struct made_python *made = made_python_new();

	made_python_put(made, made->list + 16, 1);
	made_python_put(made, made->list + 24, made->spare);
	made_python_put(made, made->spare, made->orders[2]);
	AUTO(python_reading_free) struct python_reading *reading = made_python_read(made, 11);

	cr_expect_eq(strong_edges_to(reading, made->orders[2]), 1);
	cr_expect_eq(strong_edges_to(reading, made->orders[0]), 0);
}
