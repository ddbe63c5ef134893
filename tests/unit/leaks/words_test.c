#include <criterion/criterion.h>

#include "leaks/words.h"

#define BYTES 65536

static void expect_as_plain_search(uint64_t start, uint64_t span, bool takes_unaligned)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autofree uint8_t *buffer = g_malloc0(BYTES + 16);
	struct block_table table = { 0 };
	struct words words = { .buffer = buffer, .size_bytes = BYTES };
	size_t taken = 0, unaligned = 0;

	block_table_add(&table, (struct span){ start + BLOCK_MARGIN_BYTES, start + span - 1 }, 0);
	block_table_index(&table);
	g_autofree struct word_filter *filter = word_filter_new(&table, takes_unaligned);
	block_table_clear(&table);

	for (size_t at = 0; at < BYTES; at += 6 + g_rand_int(random) % 6) {
		uint64_t word = start - span / 2 + g_rand_int(random) % (2 * span);
		memcpy(buffer + at, &word, sizeof(word));
	}
	for (uint32_t at = 0; at < BYTES; at++) {
		uint64_t word;
		memcpy(&word, buffer + at, sizeof(word));
		word &= at % 8 ? UINT64_MAX : ADDRESS_MASK;
		if (word - start >= span || (at % 8 && !takes_unaligned))
			continue;
		if (taken == words.count) {
			cr_assert(words_next(&words, filter));
			taken = 0;
		}
		cr_assert_eq(words.offsets[taken], at);
		cr_assert_eq(words.pointers[taken++], word);
		unaligned += at % 8 != 0;
	}
	cr_expect(taken == words.count && !words_next(&words, filter));
	cr_expect(unaligned > 1000 || !takes_unaligned);
}

Test(words, are_those_that_a_plain_search_finds)
{
	expect_as_plain_search(0x55d000000000, 1 << 30, true);
	expect_as_plain_search(0x55d000000000, 1 << 30, false);
	expect_as_plain_search(0x1000000, 1 << 20, true);
}
