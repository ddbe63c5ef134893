#include <criterion/criterion.h>

#include "support/made_slots.h"

static bool is_in(const struct made_slots *made, enum piece_kind kind, uint64_t address)
{
	return spans_find(made->pieces[kind], address);
}

static uint64_t slot(const struct made_slots *made, uint64_t index)
{
	return made->small_slots + 32 * index;
}

static bool calls_a_block_free(const struct made_slots *made)
{
	FOR_EACH(const struct span, block, made->blocks) {
		if (is_in(made, PIECE_FREE, block->start) ||
		    is_in(made, PIECE_RETURNABLE, block->start))
			return true;
	}
	return false;
}

Test(slots, every_layout_gives_exactly_its_blocks)
{
	for (int i = 0; i < 2 * MADE_SLOTS_VERSIONS; i++) {
		AUTO(made_slots_free) struct made_slots *made = made_slots_new(i / 2);
		const GArray *found = made->pieces[PIECE_BLOCK];

		made->memory->is_still = i % 2;
		cr_assert(made_slots_walk(made), "%d", i / 2);
		g_array_sort(made->blocks, spans_compare);
		cr_assert_eq(found->len, made->blocks->len, "%d", i / 2);
		cr_expect_arr_eq(found->data, made->blocks->data, found->len * sizeof(struct span));
		cr_expect_eq(made->pieces[PIECE_UNREAD]->len, 0, "%d", i / 2);
		cr_expect(is_in(made, PIECE_FREE, slot(made, 1)));
		cr_expect(is_in(made, PIECE_FREE, slot(made, 5)));
		cr_expect(is_in(made, PIECE_FREE, slot(made, 9)));
		cr_expect(is_in(made, PIECE_RETURNABLE, made->returnable), "%d", i / 2);
		cr_expect_eq(made->threads, made->version < MADE_MIMALLOC_2_0 ? 2 : 1);
	}
}

Test(slots, records_are_in_areas_and_in_no_piece)
{
	for (int version = 0; version < MADE_SLOTS_VERSIONS; version++) {
		AUTO(made_slots_free) struct made_slots *made = made_slots_new(version);

		made_slots_walk(made);
		cr_expect(spans_find(made->areas, made->record));
		cr_expect(!made->central_list || spans_find(made->areas, made->central_list + 128));
		for (enum piece_kind kind = 0; kind <= PIECE_UNREAD; kind++)
			cr_expect_not(is_in(made, kind, made->record));
	}
}

Test(slots, no_damaged_word_makes_a_live_block_free)
{
	static const uint64_t damage[] = { 0, 0x4141414141414141, UINT64_MAX };

	for (int version = 0; version < MADE_SLOTS_VERSIONS; version++) {
		AUTO(made_slots_free) struct made_slots *whole = made_slots_new(version);

		for (size_t i = 0; i < whole->words->len * G_N_ELEMENTS(damage); i++) {
			AUTO(made_slots_free) struct made_slots *made = made_slots_new(version);
			uint64_t address =
				g_array_index(made->words, uint64_t, i / G_N_ELEMENTS(damage));

			made_slots_put(made, address, damage[i % G_N_ELEMENTS(damage)]);
			made_slots_walk(made);
			cr_expect_not(calls_a_block_free(made), "%d: %#lx", version, address);
		}
	}
}

Test(slots, a_damaged_record_leaves_only_its_page_unread)
{
	for (int version = 0; version < MADE_SLOTS_VERSIONS; version++) {
		AUTO(made_slots_free) struct made_slots *made = made_slots_new(version);

		for (uint64_t offset = 0; offset < 48; offset += 8)
			made_slots_put(made, made->record + offset, 0x4141414141414141);
		cr_assert(made_slots_walk(made), "%d", version);
		cr_expect(is_in(made, PIECE_UNREAD, slot(made, 0)), "%d", version);
		cr_expect_eq(made->pieces[PIECE_UNREAD]->len, 1);
		cr_expect(is_in(made, PIECE_BLOCK, made->large_block));
	}
}

/* The block that is being freed is slot 7, and its first word still points at slot 6, and on. */
static void stop_in_free(struct made_slots *made, uint64_t head)
{
	made_slots_put(made, head, slot(made, 7));
	made_slots_put(made, slot(made, 7), slot(made, 6));
	made_slots_put(made, slot(made, 6), slot(made, 4));
}

Test(slots, a_list_that_leads_into_live_blocks_is_not_believed)
{
	for (int version = 0; version < MADE_SLOTS_VERSIONS; version++) {
		AUTO(made_slots_free) struct made_slots *made = made_slots_new(version);

		stop_in_free(made, made->own_list);
		cr_assert(made_slots_walk(made));
		cr_expect_not(calls_a_block_free(made));
		cr_expect(is_in(made, PIECE_UNREAD, slot(made, 6)));
	}
}

Test(slots, nor_is_such_a_list_in_a_cache)
{
	for (int i = 0; i < 2 * MADE_MIMALLOC_3_1; i++) {
		AUTO(made_slots_free) struct made_slots *made = made_slots_new(i / 2);

		made->memory->is_still = i % 2;
		stop_in_free(made, made->other_list);
		made_slots_walk(made);
		cr_expect_not(calls_a_block_free(made), "%d", i);
		cr_expect(is_in(made, PIECE_UNREAD, slot(made, 7)), "%d", i);
		cr_expect(is_in(made, PIECE_BLOCK, slot(made, 2)), "%d", i);
	}
}

static ssize_t (*read_unchanged)(struct memory_source *, uint64_t, void *, size_t);
static uint64_t changing_length;

static ssize_t read_changing(struct memory_source *source, uint64_t address, void *bytes,
			     size_t count)
{
	static uint8_t reads;
	ssize_t got = read_unchanged(source, address, bytes, count);

	if (address == changing_length)
		*(uint8_t *)bytes = 1 + reads++ % 2;
	return got;
}

/* The thread has taken the first slot since the head was read, and put it on a list of its own. */
Test(slots, a_cache_that_keeps_changing_does_not_lead_along_a_programs_list)
{
	AUTO(made_slots_free) struct made_slots *made = made_slots_new(MADE_TCMALLOC_2_18);

	made->memory->is_still = false;
	read_unchanged = made->memory->source->read;
	made->memory->source->read = read_changing;
	changing_length = made->other_list + 8;
	made_slots_put(made, made->other_list, slot(made, 10));
	for (uint64_t i = 10; i < 255; i++)
		made_slots_put(made, slot(made, i), slot(made, i + 1));
	made_slots_walk(made);
	cr_expect_not(calls_a_block_free(made));
	cr_expect(is_in(made, PIECE_BLOCK, slot(made, 200)));
}

Test(slots, a_page_with_too_many_slices_does_not_swallow_the_next)
{
	for (int version = MADE_MIMALLOC_3_1; version < MADE_SLOTS_VERSIONS; version++) {
		AUTO(made_slots_free) struct made_slots *made = made_slots_new(version);

		made_slots_put(made, made->record + (version == MADE_MIMALLOC_3_4 ? 96 : 104),
			       1 | 9ULL << 32);
		made_slots_walk(made);
		cr_expect(is_in(made, PIECE_UNREAD, slot(made, 0)));
		cr_expect(is_in(made, PIECE_BLOCK, made->large_block));
	}
}

Test(slots, a_few_records_cannot_make_millions_of_blocks)
{
	AUTO(made_slots_free) struct made_slots *made = made_slots_new(MADE_MIMALLOC_3_4);

	made_mimalloc_add_untouched_pages(made, 40);
	made_slots_walk(made);
	cr_expect_lt(made->pieces[PIECE_BLOCK]->len, 20 * UINT16_MAX);
	cr_expect_geq(made->pieces[PIECE_UNREAD]->len, 20);
	cr_expect(is_in(made, PIECE_BLOCK, made->large_block));
}

Test(slots, a_batch_whose_list_is_locked_may_be_an_earlier_one)
{
	AUTO(made_slots_free) struct made_slots *made = made_slots_new(MADE_TCMALLOC_2_18);

	made_slots_put(made, made->central_list, 1);
	made_slots_walk(made);
	cr_expect(is_in(made, PIECE_UNREAD, slot(made, 8)));
	cr_expect(is_in(made, PIECE_UNREAD, slot(made, 9)));
}

Test(slots, a_loop_in_a_list_ends)
{
	for (int i = 0; i < 2 * MADE_SLOTS_VERSIONS; i++) {
		AUTO(made_slots_free) struct made_slots *made = made_slots_new(i / 2);

		made->memory->is_still = i % 2;
		made_slots_put(made, slot(made, 1), slot(made, 1));
		made_slots_walk(made);
		cr_expect(is_in(made, PIECE_UNREAD, slot(made, 1)), "%d", i);
		cr_expect(is_in(made, PIECE_BLOCK, made->large_block));
	}
}
