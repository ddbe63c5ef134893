#include <criterion/criterion.h>

#include "leaks/words.h"

#define BYTES 65536

static void expect_as_plain_search(uint64_t start, uint64_t span)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autofree uint8_t *buffer = g_malloc0(BYTES + 16);
	const struct block_index index = { .start = start, .span = span };
	struct words words = { .buffer = buffer, .size_bytes = BYTES };
	size_t taken = 0, unaligned = 0;

	for (size_t at = 0; at < BYTES; at += 6 + g_rand_int(random) % 6) {
		uint64_t word = start - span / 2 + g_rand_int(random) % (2 * span);
		memcpy(buffer + at, &word, sizeof(word));
	}
	for (uint32_t at = 0; at < BYTES; at++) {
		uint64_t word;
		memcpy(&word, buffer + at, sizeof(word));
		word &= at % 8 ? UINT64_MAX : ADDRESS_MASK;
		if (word - start >= span)
			continue;
		if (taken == words.count) {
			cr_assert(words_next(&words, &index));
			taken = 0;
		}
		cr_assert_eq(words.offsets[taken], at);
		cr_assert_eq(words.pointers[taken++], word);
		unaligned += at % 8 != 0;
	}
	cr_expect(taken == words.count && !words_next(&words, &index));
	cr_expect_gt(unaligned, 1000);
}

Test(words, are_those_that_a_plain_search_finds)
{
	expect_as_plain_search(0x55d000000000, 1 << 30);
	expect_as_plain_search(0x1000000, 1 << 20);
}
