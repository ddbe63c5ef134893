#include <criterion/criterion.h>

#include "heapwatch/target.h"
#include "unwind/finish.h"
#include "unwind/rule_cache.h"

#define STACK_BYTES 4096
#define PAGE 0x7000

/* Each made-up function is a page of addresses, and has one rule. */
enum {
	PUSHES = 0x10000,
	HAS_FRAME = 0x20000,
	REALIGNS = 0x30000,
	RESTORER = 0x40000,
	NO_CFI = 0x50000,
	RECURSES = 0x60000,
	START = 0x70000,
};

static struct hw_rule rule_for(void *context G_GNUC_UNUSED, __u64 pc)
{
	switch (pc & ~0xfffULL) {
	case PUSHES:
		return (struct hw_rule){ HW_RULE_SP, HW_BP_AT_CFA, .bp_offset = -16,
					 .cfa_offset = 32 };
	case HAS_FRAME:
		return (struct hw_rule){ HW_RULE_BP, HW_BP_AT_CFA, .bp_offset = -16,
					 .cfa_offset = 16 };
	case REALIGNS:
		return (struct hw_rule){ HW_RULE_AT_BP, HW_BP_AT_BP, .bp_offset = 0,
					 .cfa_offset = -8 };
	case RESTORER:
		return (struct hw_rule){ .kind = HW_RULE_SIGNAL };
	case RECURSES:
		return (struct hw_rule){ .kind = HW_RULE_SP, .cfa_offset = 8 };
	case START:
		return (struct hw_rule){ .kind = HW_RULE_OUTERMOST };
	default:
		return (struct hw_rule){ .kind = HW_RULE_FRAME_POINTER };
	}
}

struct page {
	__u64 words[STACK_BYTES / 8];
};

static struct hw_stack_record walk(const struct page *page, struct hw_regs regs)
{
	g_autoptr(GPtrArray) chunks = g_ptr_array_new_with_free_func(g_free);
	struct hw_stack_record stack = { .regs = regs };

	for (size_t offset = 0; offset < STACK_BYTES; offset += HW_CHUNK_BYTES) {
		struct hw_chunk_record *chunk = g_new0(struct hw_chunk_record, 1);
		chunk->address = PAGE + offset;
		memcpy(chunk->words, &page->words[offset / 8], HW_CHUNK_BYTES);
		g_ptr_array_add(chunks, chunk);
	}
	unwind_finish(&stack, chunks, rule_for, NULL, NULL);
	return stack;
}

#define AT(word) (PAGE + 8 * (word))

Test(finish, every_kind_of_rule_leads_to_the_caller)
{
	struct page page = { .words = {
				     [2] = AT(10),
				     [3] = HAS_FRAME + 5,
				     [10] = AT(20),
				     [11] = REALIGNS + 5,
				     [19] = AT(30),
				     [20] = AT(34),
				     [29] = NO_CFI + 5,
				     [35] = RESTORER + 1,
				     [36 + HW_SIGNAL_SP / 8] = AT(100),
				     [36 + HW_SIGNAL_PC / 8] = START,
			     } };
	struct hw_stack_record stack = walk(&page, (struct hw_regs){ PUSHES, AT(0), .bp = 0 });

	/* An interrupted instruction is no return address, so nothing is taken off it. */
	const __u64 expected[] = {
		PUSHES, HAS_FRAME + 4, REALIGNS + 4, NO_CFI + 4, RESTORER, START
	};
	cr_expect_eq(stack.state, HW_WALK_COMPLETE);
	cr_assert_eq(stack.depth, G_N_ELEMENTS(expected));
	cr_expect_arr_eq(stack.frames, expected, sizeof(expected));
}

Test(finish, a_bp_that_is_no_frame_pointer_breaks_the_stack)
{
	struct page page = { .words = { [1] = START + 1 } };
	struct hw_stack_record stack = walk(&page, (struct hw_regs){ NO_CFI, AT(4), .bp = AT(0) });

	cr_expect_eq(stack.state, HW_WALK_BROKEN);
	cr_expect_eq(stack.depth, 1);
}

Test(finish, running_off_the_copy_is_broken_and_past_the_limit_is_cut)
{
	struct page page = { 0 };
	for (size_t i = 0; i < G_N_ELEMENTS(page.words); i++)
		page.words[i] = RECURSES + 1;

	struct hw_stack_record stack = walk(&page, (struct hw_regs){ RECURSES, AT(500), .bp = 0 });
	cr_expect_eq(stack.state, HW_WALK_BROKEN);
	cr_expect_eq(stack.depth, 13);

	stack = walk(&page, (struct hw_regs){ RECURSES, AT(0), .bp = 0 });
	cr_expect_eq(stack.state, HW_WALK_CUT);
	cr_expect_eq(stack.depth, HW_MAX_FRAMES);
}

Test(rule_cache, a_large_program_fits_and_another_generation_sees_none_of_it)
{
	g_autofree struct hw_rule_bucket *buckets =
		g_new0(struct hw_rule_bucket, 1 << HW_RULE_BUCKET_BITS);
	struct rule_cache cache = { buckets, 1 << HW_RULE_BUCKET_BITS };
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	static __u64 pcs[20000];

	for (int i = 0; i < (int)G_N_ELEMENTS(pcs); i++) {
		pcs[i] = 0x7f0000000000 + (__u64)i * 4096 + g_rand_int_range(random, 0, 4096);
		rule_cache_add(cache, hw_space(7, 0), pcs[i],
			       (struct hw_rule){ .kind = HW_RULE_SP, .cfa_offset = i + 8 });
	}
	for (int i = 0; i < (int)G_N_ELEMENTS(pcs); i++) {
		cr_assert_eq(rule_cache_find(cache, hw_space(7, 0), pcs[i]).cfa_offset, i + 8);
		cr_assert_eq(rule_cache_find(cache, hw_space(7, 1), pcs[i]).kind, HW_RULE_MISSING);
	}
}
