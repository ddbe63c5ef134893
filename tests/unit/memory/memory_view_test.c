#include <criterion/criterion.h>

#include "support/made_memory.h"

#define BASE 0x7f0000000000ULL
#define CHUNK_BYTES (64 << 10)
#define CHUNKS 16

Test(memory_view, every_way_to_read_gives_the_runs_bytes_and_zeros_between)
{
	AUTO(memory_view_close) struct memory_view *memory = made_memory_new();
	g_autoptr(GRand) random = g_rand_new_with_seed(7);
	g_autofree uint8_t *truth = g_malloc0((CHUNKS + 1) * CHUNK_BYTES);
	uint8_t got[10000];

	for (size_t at = CHUNK_BYTES; at < CHUNKS * CHUNK_BYTES; at += CHUNK_BYTES) {
		if (g_rand_boolean(random))
			continue;
		for (size_t i = 0; i < CHUNK_BYTES; i++)
			truth[at + i] = g_rand_int_range(random, 1, 256);
		memcpy(made_memory_add(memory, BASE + at, CHUNK_BYTES, NULL), truth + at,
		       CHUNK_BYTES);
	}
	for (int round = 0; round < 3000; round++) {
		size_t count = g_rand_int_range(random, 1, round % 2 ? 64 : sizeof(got));
		size_t at = g_rand_int_range(random, 1, CHUNKS + 1) * CHUNK_BYTES -
			    g_rand_int(random) % (2 * count);
		uint64_t word = memory_view_word(memory, BASE + at);

		cr_assert_arr_eq(&word, truth + at, sizeof(word));
		cr_assert_eq(memory_view_read(memory, BASE + at, got, count),
			     !memchr(truth + at, 0, count));
		cr_assert_arr_eq(got, truth + at, count);
		if (round % 3 == 0)
			cr_assert_arr_eq(memory_view_ahead(memory, BASE + at, count), truth + at,
					 count);
	}
	cr_expect_not(memory_view_read(memory, UINT64_MAX - 3, got, 16));
	cr_expect_eq(*(const uint8_t *)memory_view_ahead(memory, UINT64_MAX - 3, 16), 0);
}

Test(memory_view, once_cancelled_it_reads_nothing)
{
	AUTO(memory_view_close) struct memory_view *memory = made_memory_new();
	struct memory_meter meter = { .is_cancelled = true };

	memset(made_memory_add(memory, BASE, CHUNK_BYTES, NULL), 1, CHUNK_BYTES);
	memory->meter = &meter;
	cr_expect_eq(memory_view_word(memory, BASE), 0);
	cr_expect(memory_view_has_failed(memory));
}

static uint64_t bits_of(const GArray *spans)
{
	uint64_t bits = 0;

	FOR_EACH(const struct span, span, spans)
		bits |= (1ULL << span->end) - (1ULL << span->start);
	return bits;
}

Test(spans, joining_and_subtracting_are_those_of_sets)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(8);

	for (int round = 0; round < 500; round++) {
		g_autoptr(GArray) left = ARRAY_OF(struct span);
		g_autoptr(GArray) right = ARRAY_OF(struct span);

		for (int i = 0; i < round % 12; i++) {
			uint64_t start = g_rand_int_range(random, 0, 48);
			struct span span = { start, start + g_rand_int_range(random, 1, 16) };
			g_array_append_val(i % 2 ? right : left, span);
		}

		uint64_t expected = bits_of(left) & ~bits_of(right);
		spans_join(left);
		spans_join(right);
		g_autoptr(GArray) rest = spans_subtract(left, right);
		cr_assert_eq(bits_of(rest), expected);
		cr_assert_eq(spans_bytes(rest), (uint64_t)__builtin_popcountll(expected));
	}
}
