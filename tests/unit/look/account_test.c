#include <criterion/criterion.h>

#include "look/account.h"
#include "support/made_memory.h"

#define AT(kib) (0x10000000 + (kib)*1024ULL)
#define SPAN(from, to) ((struct span){ AT(from), AT(to) })

static GArray *one_span(struct span span)
{
	return g_array_append_val(ARRAY_OF(struct span), span);
}

Test(account, only_resident_bytes_count_and_each_counts_once)
{
	AUTO(memory_view_close) struct memory_view *memory = made_memory_new();
	AUTO(look_unref) struct look *look = look_new();
	g_autoptr(GArray) heap = one_span(SPAN(0, 512));
	g_autoptr(GArray) stacks = one_span(SPAN(448, 576)); /* partly in a block */
	g_autoptr(GArray) modules = one_span(SPAN(576, 640));
	struct page_account account;

	made_memory_add(memory, AT(0), 128 << 10, NULL);
	made_memory_add(memory, AT(256), 512 << 10, NULL);
	memory->huge = one_span(SPAN(256, 320));
	account_init(&account, memory);
	account.allocator = "glibc";
	account_add_area(&account, SPAN(0, 384), 1);
	account_add_block(&account, SPAN(1, 64));
	account_add_block(&account, SPAN(64, 192));
	account_add_piece(&account, PIECE_RETURNABLE, SPAN(192, 288));
	account_add_piece(&account, PIECE_FREE, SPAN(288, 352));
	account_add_piece(&account, PIECE_UNREAD, SPAN(352, 384));
	account_add_area(&account, SPAN(384, 512), 0);
	account_add_block(&account, SPAN(386, 512));
	account_finish(&account, (struct claims){ heap, stacks, modules }, look);
	account_clear(&account);

	const struct resident *all = &look->resident;
	cr_expect_eq(look->rss_bytes, 640 << 10);
	cr_expect_eq(all->heap_in_use_bytes, (63 + 64 + 126) << 10);
	cr_expect_eq(all->heap_free_bytes, (32 + 64) << 10);
	cr_expect_eq(all->returnable_bytes, 32 << 10);
	cr_expect_eq(all->huge_free_bytes, 64 << 10);
	cr_expect_eq(all->allocator_bytes, 3 << 10);
	cr_expect_eq(all->other_bytes, 32 << 10);
	cr_expect_eq(all->stack_bytes, 64 << 10);
	cr_expect_eq(all->data_bytes, 64 << 10);
	cr_expect_eq(all->mapped_bytes, 128 << 10);
	cr_assert_eq(look->arenas->len, 2);
	cr_expect_eq(g_array_index(look->arenas, struct arena_stats, 0).resident.heap_in_use_bytes,
		     126 << 10);
}
