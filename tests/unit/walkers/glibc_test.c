#include <criterion/criterion.h>

#include "base/collections.h"
#include "support/made_glibc.h"

#define PAGE 0x1000ULL

static const int versions[] = { 28, 29, 30, 32, 34, 35, 42, 43 };

static bool is_in(const struct made_glibc *made, enum piece_kind kind, uint64_t address)
{
	return spans_find(made->pieces[kind], address);
}

static uint64_t bytes_of(const struct made_glibc *made, enum piece_kind kind)
{
	return spans_bytes(made->pieces[kind]);
}

/* Each block is found or else is unread, and no other is found. Returns how many are unread. */
static size_t walk_and_compare(struct made_glibc *made)
{
	size_t unread = 0;

	cr_assert(made_glibc_walk(made), "2.%d", made->version);
	FOR_EACH(const struct span, block, made->blocks) {
		const struct span *found = spans_find(made->pieces[PIECE_BLOCK], block->start);

		if (found)
			cr_expect(found->start == block->start && found->end == block->end);
		else
			cr_expect(is_in(made, PIECE_UNREAD, block->start), "2.%d: %#lx is missed",
				  made->version, block->start);
		unread += !found;
	}
	cr_expect_eq(made->pieces[PIECE_BLOCK]->len + unread, made->blocks->len, "2.%d",
		     made->version);
	return unread;
}

Test(glibc, every_layout_gives_exactly_its_blocks)
{
	for (size_t i = 0; i < G_N_ELEMENTS(versions); i++) {
		AUTO(made_glibc_free) struct made_glibc *made = made_glibc_new(versions[i]);

		cr_expect_eq(walk_and_compare(made), 0);
		cr_expect_eq(bytes_of(made, PIECE_UNREAD), 0);
		cr_expect(is_in(made, PIECE_FREE, made->cached[0] + 16));
		cr_expect(is_in(made, PIECE_FREE, made->cached[1] + 16));
		cr_expect_eq(is_in(made, PIECE_FREE, made->fast[1] + 16), versions[i] < 43);
		cr_expect_eq(made->arenas->len, 2);
	}
}

Test(glibc, arenas_are_the_allocators_own_and_threads_variables_are_not)
{
	AUTO(made_glibc_free) struct made_glibc *made = made_glibc_new(43);

	made_glibc_walk(made);

	const struct span *main_arena = spans_find(made->areas, made->main_arena);
	cr_assert(main_arena);
	cr_expect(main_arena->start == made->main_arena &&
		  main_arena->end == made->main_arena + 2112);
	cr_expect(spans_find(made->areas, made->other_arena));
	cr_expect_not(spans_find(made->areas, MADE_MAPPINGS + 15 * PAGE));
}

Test(glibc, only_whole_pages_after_a_free_chunks_links_are_returnable)
{
	AUTO(made_glibc_free) struct made_glibc *made = made_glibc_new(35);

	made_glibc_walk(made);

	const struct span *first = &g_array_index(made->pieces[PIECE_RETURNABLE], struct span, 0);
	cr_expect_eq(first->start, MADE_BREAK + PAGE);
	cr_expect_eq(first->end, MADE_BREAK + 3 * PAGE);
	/* Neither top ends at the break. */
	cr_expect(is_in(made, PIECE_FREE, MADE_SCATTERED + 8 * PAGE));
	cr_expect(is_in(made, PIECE_FREE, MADE_SECOND_HEAP + 8 * PAGE));
}

Test(glibc, a_swapped_page_costs_only_the_blocks_about_it)
{
	for (size_t i = 0; i < G_N_ELEMENTS(versions); i++) {
		AUTO(made_glibc_free) struct made_glibc *made = made_glibc_new(versions[i]);

		made_glibc_swap_out(made, made->row[20] & -PAGE);
		made_glibc_swap_out(made, made->row[40] & -PAGE);
		cr_expect_eq(walk_and_compare(made), 2 * (8 + 2));
	}
}

Test(glibc, the_heaps_of_an_arena_that_is_swapped_out_are_walked)
{
	AUTO(made_glibc_free) struct made_glibc *made = made_glibc_new(43);

	made_glibc_swap_out(made, MADE_FIRST_HEAP);

	cr_expect_leq(walk_and_compare(made), 3);
	cr_expect_eq(g_array_index(made->arenas, struct arena_facts, 1).threads, -1);
	cr_expect(is_in(made, PIECE_FREE, MADE_SECOND_HEAP + 8 * PAGE));
}

Test(glibc, a_heap_whose_header_is_overwritten_is_found_by_its_arena)
{
	AUTO(made_glibc_free) struct made_glibc *made = made_glibc_new(35);

	memset(made_glibc_words(made, MADE_FIRST_HEAP), 'A', 32);
	cr_expect_eq(walk_and_compare(made), 0);
}

Test(glibc, a_number_that_leads_to_a_chunk_makes_no_block)
{
	AUTO(made_glibc_free) struct made_glibc *made = made_glibc_new(35);

	made_glibc_words(made, made->row[10])[1] = 0;
	made_glibc_words(made, made->row[10] + 256)[1] = (256 + 2 * 512) | 1;
	cr_expect_eq(walk_and_compare(made), 4);
}

Test(glibc, a_fence_in_a_blocks_data_does_not_end_its_heap)
{
	AUTO(made_glibc_free) struct made_glibc *made = made_glibc_new(35);
	uint64_t page_end = MADE_FIRST_HEAP + 3 * PAGE;
	const struct span *block = spans_find(made->blocks, page_end - 32);

	cr_assert(block && block->end > page_end);
	made_glibc_words(made, block->start)[-1] = 0;
	memcpy(made_glibc_words(made, page_end - 32), (uint64_t[]){ 0, 0x11, 0x10, 1 }, 32);
	cr_expect_eq(walk_and_compare(made), 3);
}

Test(glibc, a_block_with_a_stale_footer_is_not_free_while_its_arena_is_locked)
{
	AUTO(made_glibc_free) struct made_glibc *made = made_glibc_new(35);

	*made_glibc_words(made, made->main_arena) |= 1;
	memcpy(made_glibc_words(made, made->row[5] + 16),
	       (uint64_t[]){ made->row[1], made->row[2] }, 16);
	memcpy(made_glibc_words(made, made->row[6]), (uint64_t[]){ 512, 512 }, 16);
	cr_expect_eq(walk_and_compare(made), 1);
}

Test(glibc, a_fastbin_that_is_being_consolidated_gives_no_blocks)
{
	AUTO(made_glibc_free) struct made_glibc *made = made_glibc_new(35);
	uint64_t *arena = made_glibc_words(made, made->main_arena);

	arena[0] |= 1;
	arena[1] = arena[3] = 0;

	cr_expect_eq(walk_and_compare(made), 0);
	cr_expect(is_in(made, PIECE_UNREAD, made->fast[0] + 16));
	cr_expect(is_in(made, PIECE_UNREAD, made->fast[1] + 16));
}

Test(glibc, lists_that_a_double_free_made_circles_end)
{
	AUTO(made_glibc_free) struct made_glibc *made = made_glibc_new(30);

	made_glibc_words(made, made->fast[1])[2] = made->fast[0];
	made_glibc_words(made, made->cached[1])[2] = made->cached[0] + 16;
	cr_expect_eq(walk_and_compare(made), 0);
}

Test(glibc, a_tcache_is_found_without_its_threads_variables)
{
	for (size_t i = 0; i < G_N_ELEMENTS(versions); i++) {
		AUTO(made_glibc_free) struct made_glibc *made = made_glibc_new(versions[i]);

		made_glibc_swap_out(made, MADE_MAPPINGS + 15 * PAGE);
		cr_expect_eq(walk_and_compare(made), 0);
	}
}

/* As when a running thread takes a list's first chunk, and makes it the head of a list of its own.
 */
Test(glibc, a_tcache_that_leads_into_live_blocks_ends_with_its_count)
{
	for (size_t i = 0; i < G_N_ELEMENTS(versions); i++) {
		AUTO(made_glibc_free) struct made_glibc *made = made_glibc_new(versions[i]);
		size_t bin = (512 - 32) / 16, count = G_N_ELEMENTS(made->row);

		for (size_t j = 0; j < count; j++)
			memcpy(made_glibc_words(made, made->row[j] + 16),
			       (uint64_t[]){ j + 1 < count ? made->row[j + 1] + 16 : 0, 7 }, 16);
		made_glibc_push_cached(made, made->tcache, made->row[0] + 16, bin);
		made_glibc_walk(made);
		cr_expect(is_in(made, PIECE_BLOCK, made->row[2] + 16), "2.%d", versions[i]);
		cr_expect(is_in(made, PIECE_FREE, made->cached[1] + 16), "2.%d", versions[i]);
	}
}

Test(glibc, an_arena_with_some_overwritten_bins_is_read)
{
	AUTO(made_glibc_free) struct made_glibc *made = made_glibc_new(35);

	memset(made_glibc_words(made, made->main_arena + 512), 'A', 256);
	cr_expect_eq(walk_and_compare(made), 0);
}

Test(glibc, the_break_of_a_main_arena_that_cannot_be_read_is_walked)
{
	for (int is_swapped = 0; is_swapped < 2; is_swapped++) {
		AUTO(made_glibc_free) struct made_glibc *made = made_glibc_new(35);

		if (is_swapped)
			made_glibc_swap_out(made, MADE_LIBRARY_DATA);
		else
			memset(made_glibc_words(made, made->main_arena), 'A', 2200);
		made_glibc_walk(made);
		for (size_t i = 0; i < G_N_ELEMENTS(made->row); i++)
			cr_assert(is_in(made, PIECE_BLOCK, made->row[i] + 16));
		cr_expect(is_in(made, PIECE_FREE, made->binned + 16));
		cr_expect_eq(g_array_index(made->arenas, struct arena_facts, 0).threads, -1);
	}
}

/* Leaves the break as the only heap, and no arena. */
static void erase_all_but_the_break(struct made_glibc *made)
{
	static const uint64_t regions[] = { MADE_FIRST_HEAP, MADE_SECOND_HEAP, MADE_SCATTERED,
					    MADE_MAPPINGS, MADE_LIBRARY_DATA };

	for (size_t i = 0; i < G_N_ELEMENTS(regions); i++)
		memset(made_glibc_words(made, regions[i]), 'A', MADE_GLIBC_REGION_BYTES);
	g_array_set_size(made->blocks, spans_from(made->blocks, MADE_FIRST_HEAP));
}

Test(glibc, a_break_is_known_by_its_chunks_when_no_arena_is_left)
{
	for (size_t i = 0; i < G_N_ELEMENTS(versions); i++) {
		AUTO(made_glibc_free) struct made_glibc *made = made_glibc_new(versions[i]);

		erase_all_but_the_break(made);
		/* Before 2.32 a fastbin's last chunk has a plain 0, as many a block has. */
		if (versions[i] < 32)
			made_glibc_words(made, made->fast[1])[2] = made->fast[0];

		cr_expect_eq(walk_and_compare(made), 0);
		cr_expect(is_in(made, PIECE_FREE, made->cached[0] + 16));
		cr_expect_eq(is_in(made, PIECE_UNREAD, made->fast[0] + 16), versions[i] < 43);
		cr_expect_geq(g_array_index(made->areas, struct span, 0).start, MADE_BREAK);
	}
}

Test(glibc, so_is_a_break_whose_start_is_swapped_out_too)
{
	AUTO(made_glibc_free) struct made_glibc *made = made_glibc_new(35);

	erase_all_but_the_break(made);
	made_glibc_swap_out(made, MADE_BREAK);

	cr_expect_eq(walk_and_compare(made), 3);
	cr_expect(spans_find(made->areas, MADE_BREAK));
}

Test(glibc, a_heap_is_known_by_its_header_when_no_arena_is_left)
{
	AUTO(made_glibc_free) struct made_glibc *made = made_glibc_new(35);

	memset(made_glibc_words(made, MADE_BREAK), 0, MADE_GLIBC_REGION_BYTES);
	made_glibc_swap_out(made, MADE_FIRST_HEAP);
	made_glibc_swap_out(made, MADE_LIBRARY_DATA);

	cr_assert(made_glibc_walk(made));
	cr_expect(is_in(made, PIECE_BLOCK, MADE_SECOND_HEAP + 64));
	cr_expect(is_in(made, PIECE_BLOCK, MADE_FIRST_HEAP + 4 * PAGE));
}

Test(glibc, a_top_that_points_to_a_block_frees_none)
{
	for (int is_still = 0; is_still < 2; is_still++) {
		AUTO(made_glibc_free) struct made_glibc *made = made_glibc_new(35);

		made->memory->is_still = is_still;
		*made_glibc_words(made, made->other_arena + 96) = MADE_SECOND_HEAP + 48;
		cr_expect_eq(walk_and_compare(made), 2);
	}
}

Test(glibc, a_wrong_count_of_mappings_drops_none)
{
	for (int32_t count = 0; count < 2; count++) {
		AUTO(made_glibc_free) struct made_glibc *made = made_glibc_new(35);

		memcpy(made_memory_at(made->memory, made->mapped_count), &count, sizeof(count));
		cr_expect_eq(walk_and_compare(made), 0);
	}
}

Test(glibc, memory_without_an_arena_or_chunks_has_no_heap)
{
	AUTO(made_glibc_free) struct made_glibc *made = made_glibc_new(35);

	erase_all_but_the_break(made);
	for (uint64_t i = 0; i < MADE_GLIBC_REGION_BYTES / 8; i++)
		made_glibc_words(made, MADE_BREAK)[i] = 33;

	cr_expect_not(made_glibc_walk(made));
	cr_expect_eq(made->areas->len + made->arenas->len, 0);
}
