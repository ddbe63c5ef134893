#include <criterion/criterion.h>

#include "heap/block_table.h"

#define BLOCKS 5000

Test(block_table, every_byte_of_a_block_finds_it_and_no_other_byte_does)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autofree struct span *spans = g_new(struct span, BLOCKS);
	struct block_table table = { 0 };
	uint64_t address = 4096;

	for (size_t i = 0; i < BLOCKS; i++) {
		uint64_t size = 1 + g_rand_int(random) % (1U << g_rand_int(random) % 24);
		spans[i] = (struct span){ address, address + size };
		address += size + (i % 2 ? 0 : 1ULL << g_rand_int(random) % 32);
	}
	for (size_t i = 0; i < BLOCKS; i++)
		block_table_add(&table, spans[i * 7 % BLOCKS], 0);
	block_table_index(&table);

	for (uint32_t i = 0; i < BLOCKS; i++) {
		uint64_t addresses[] = { i ? spans[i - 1].end : 0, spans[i].start, spans[i].end - 1,
					 spans[i].end };
		bool touches_next = i + 1 < BLOCKS && spans[i + 1].start == spans[i].end;
		uint32_t found[G_N_ELEMENTS(addresses)];

		block_table_from_each(&table, addresses, G_N_ELEMENTS(addresses), found);
		cr_assert(found[0] == i && found[1] == i && found[2] == i && found[3] == i + 1);
		cr_assert_eq(block_table_find(&table, spans[i].start), i);
		cr_assert_eq(block_table_find(&table, spans[i].end - 1), i);
		cr_assert_eq(block_table_find(&table, spans[i].end),
			     touches_next ? i + 1 : NO_BLOCK);
	}
	cr_expect_eq(block_table_find(&table, 4095), NO_BLOCK);
	block_table_clear(&table);
}

Test(block_table, an_empty_one_finds_nothing)
{
	struct block_table table = { 0 };

	block_table_index(&table);
	cr_expect_eq(block_table_find(&table, 0), NO_BLOCK);
	cr_expect_eq(block_table_from(&table, 4096), 0);
	block_table_clear(&table);
}
