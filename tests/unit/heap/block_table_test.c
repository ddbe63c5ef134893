#include <criterion/criterion.h>

#include "heap/block_table.h"

#define BLOCKS 5000

/* Sizes and gaps are multiples of `grain`, and have up to these many bits more. */
static void expect_each_found(uint64_t grain, unsigned size_bits, unsigned gap_bits)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autofree struct span *spans = g_new(struct span, BLOCKS);
	struct block_table table = { 0 };
	uint64_t address = 4096;

	for (size_t i = 0; i < BLOCKS; i++) {
		uint64_t size =
			grain * (1 + g_rand_int(random) % (1U << g_rand_int(random) % size_bits));
		spans[i] = (struct span){ address, address + size };
		address += size + (i % 2 ? 0 : grain << g_rand_int(random) % gap_bits);
	}
	for (size_t i = 0; i < BLOCKS; i++)
		block_table_add(&table, spans[i * 7 % BLOCKS], 0);
	block_table_index(&table);

	for (uint32_t i = 0; i < BLOCKS; i++) {
		uint64_t addresses[] = { i ? spans[i - 1].end : 0, spans[i].start, spans[i].end - 1,
					 spans[i].end };
		bool touches_next = i + 1 < BLOCKS && spans[i + 1].start == spans[i].end;
		uint32_t found[G_N_ELEMENTS(addresses)];

		block_table_locate_each(&table, addresses, G_N_ELEMENTS(addresses), found);
		for (size_t a = 0; a < G_N_ELEMENTS(addresses); a++) {
			uint32_t block = i + (addresses[a] == spans[i].end);
			bool is_start = block < BLOCKS && addresses[a] == spans[block].start;
			cr_assert_eq(found[a], block | (is_start ? AT_BLOCK_START : 0));
		}
		cr_assert_eq(block_table_find(&table, spans[i].start), i);
		cr_assert_eq(block_table_find(&table, spans[i].end - 1), i);
		cr_assert_eq(block_table_find(&table, spans[i].end),
			     touches_next ? i + 1 : NO_BLOCK);
	}
	cr_expect_eq(block_table_find(&table, 4095), NO_BLOCK);
	block_table_clear(&table);
}

Test(block_table, every_byte_of_a_block_finds_it_and_no_other_byte_does)
{
	expect_each_found(1, 24, 32);
	expect_each_found(16, 3, 2);
	expect_each_found(8, 4, 2);
	expect_each_found(16, 10, 24);
}

Test(block_table, an_empty_one_finds_nothing)
{
	struct block_table table = { 0 };

	block_table_index(&table);
	cr_expect_eq(block_table_find(&table, 0), NO_BLOCK);
	cr_expect_eq(block_table_from(&table, 4096), 0);
	block_table_clear(&table);
}
