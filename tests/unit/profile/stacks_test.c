#include "rig.h"

Test(stacks, ids_with_equal_frames_and_end_are_one_stack)
{
	AUTO(rig_destroy) struct rig *rig = rig_new(RIG_EXACT);
	const struct frame frames[] = { { 1, 5, 0x7000 }, { 2, 0, 0 }, { 3, 0, 0 } };

	rig_name(rig, 1, 5);
	rig_alloc(rig, 0x100, 1, 1);
	rig_alloc(rig, 0x200, 2, 2);
	rig_alloc(rig, 0x300, 4, 2);
	rig_alloc(rig, 0x400, 8, 3);
	rig_name(rig, 2, 5);
	rig_name(rig, 2, 5);
	rig_send(rig,
		 (struct event){
			 .kind = EVENT_STACK,
			 .stack = { .id = 3, .end = STACK_CUT, .depth = 3, .frames = frames } });
	rig_free(rig, 0x300);

	const struct process_snapshot *process = rig_survey(rig);
	cr_assert_eq(process->stacks->len, 2);
	cr_expect_eq(process->nodes->len, 3);
	cr_expect_eq(process_stack(process, 0)->usage.live_bytes, 3);
	cr_expect_eq(process_stack(process, 0)->usage.peak_bytes, 7);
	cr_expect_eq(process_stack(process, 1)->end, STACK_CUT);
	cr_expect_eq(process->quality.incomplete_stacks, 1);
}

Test(stacks, those_without_a_name_show_together_until_they_have_one)
{
	AUTO(rig_destroy) struct rig *rig = rig_new(RIG_EXACT);
	rig_alloc(rig, 0x100, 1, 0);
	rig_alloc(rig, 0x200, 2, 7);
	rig_alloc(rig, 0x300, 4, STACK_ID_ONE_OFF | 7);

	cr_assert_eq(rig_survey(rig)->stacks->len, 1);
	cr_expect_eq(process_stack(rig->process, 0)->node, NO_NODE);
	cr_expect_eq(rig_stack(rig, 0)->usage.live_bytes, 7);

	rig_end(rig);
	rig_name(rig, 7, 1);
	cr_expect_eq(rig_survey(rig)->process_count, 1);
	cr_expect_eq(rig_stack(rig, 0)->usage.live_bytes, 5);
	cr_expect_eq(rig_stack(rig, 1)->usage.live_bytes, 2);
}

Test(stacks, a_hundred_thousand_each_have_their_own_bytes)
{
	AUTO(rig_destroy) struct rig *rig = rig_new(RIG_EXACT);
	for (uint64_t site = 1; site <= 100000; site++) {
		rig_alloc(rig, site << 20, site, site);
		rig_name(rig, site, site);
	}

	const struct process_snapshot *process = rig_survey(rig);
	int wrong = 0;
	cr_assert_eq(process->stacks->len, 100000);
	for (guint i = 0; i < process->stacks->len; i++) {
		const struct stack_stats *stack = process_stack(process, i);
		wrong += stack->usage.live_bytes != (int64_t)rig_site(rig, stack->node) ||
			 process_node(process, stack->node)->caller >= stack->node;
	}
	cr_expect_eq(wrong, 0);
}

Test(stacks, one_off_ids_cost_no_more_than_their_blocks)
{
	AUTO(rig_destroy) struct rig *rig = rig_new(RIG_EXACT);
	for (uint64_t i = 1; i <= 20000; i++) {
		rig_alloc(rig, i * 16, 8, STACK_ID_ONE_OFF | i);
		rig_name(rig, STACK_ID_ONE_OFF | i, 1);
	}
	cr_expect_lt(rig->allowance.used_bytes, 20000 * 48 + 50000);
	rig_survey(rig);
	cr_expect_eq(rig_stack(rig, 1)->usage.live_blocks, 20000);
}

Test(stacks, blocks_freed_before_their_stack_is_named_are_compared_too)
{
	AUTO(rig_destroy) struct rig *rig = rig_new(RIG_EXACT);
	for (uint64_t i = 1; i <= 3; i++)
		rig_alloc(rig, i * 16, 8, STACK_ID_ONE_OFF | i);
	for (uint64_t i = 1; i <= 3; i++)
		rig_free(rig, i * 16);
	rig_name(rig, STACK_ID_ONE_OFF | 2, 1);
	rig_name(rig, STACK_ID_ONE_OFF | 3, 1);
	rig_name(rig, STACK_ID_ONE_OFF | 1, 1);

	rig_survey(rig);
	cr_expect_eq(rig_stack(rig, 1)->lifetime_overlaps, 2);
	cr_expect_eq(rig_stack(rig, 1)->same_alloc_cpu, 2);
	cr_expect_eq(rig_stack(rig, 1)->same_free_cpu, 2);
}

Test(stacks, ids_whose_names_were_lost_do_not_pile_up)
{
	AUTO(rig_destroy) struct rig *rig = rig_new(RIG_EXACT);
	for (uint64_t i = 1; i <= 40000; i++) {
		rig_alloc(rig, 16, 8, STACK_ID_ONE_OFF | i);
		rig_free(rig, 16);
		rig->now_ns += NS_PER_S;
		if (i % 100 == 0)
			rig_tick(rig, 0);
	}
	cr_expect_lt(rig->allowance.used_bytes, 2 << 20);
	cr_expect_eq(rig_survey(rig)->totals.allocs, 40000);
}

Test(stacks, ids_of_old_generations_are_forgotten)
{
	AUTO(rig_destroy) struct rig *rig = rig_new(RIG_EXACT);
	const struct frame frame = { 1, 1, 0 };

	for (uint32_t id = 1; id <= 20000; id++)
		rig_send(rig,
			 (struct event){ .kind = EVENT_STACK,
					 .stack = { id, id / 10, .depth = 1, .frames = &frame } });
	cr_expect_lt(rig->allowance.used_bytes, 50000);
	rig_alloc(rig, 16, 8, 20000 - 80);
	rig_survey(rig);
	cr_expect_not_null(rig_stack(rig, 1));
}

Test(stacks, each_holds_its_share_of_the_process_peak)
{
	AUTO(rig_destroy) struct rig *rig = rig_new(RIG_EXACT);
	rig_name_sites(rig, 3);
	rig_alloc(rig, 0x100, 50, 1);
	rig_free(rig, 0x100);
	rig_alloc(rig, 0x100, 10, 1);
	rig_alloc(rig, 0x200, 100, 2);
	rig_free(rig, 0x200);
	rig_alloc(rig, 0x300, 90, 3);

	cr_expect_eq(rig_survey(rig)->totals.peak_bytes, 110);
	cr_expect_eq(rig_stack(rig, 1)->usage.peak_bytes, 10);
	cr_expect_eq(rig_stack(rig, 2)->usage.peak_bytes, 100);
	cr_expect_eq(rig_stack(rig, 3)->usage.peak_bytes, 0);
}

static void at(struct rig *rig, uint64_t time_ns, uint32_t cpu)
{
	rig->now_ns = time_ns;
	rig->cpu = cpu;
}

Test(stacks, freed_blocks_give_lifetimes_and_cpu_counts)
{
	AUTO(rig_destroy) struct rig *rig = rig_new(RIG_EXACT);
	rig_name_sites(rig, 1);
	at(rig, 100, 0);
	rig_alloc(rig, 0x100, 30, 1);
	at(rig, 110, 0);
	rig_alloc(rig, 0x200, 10, 1);
	at(rig, 200, 1);
	rig_free(rig, 0x100);
	at(rig, 310, 1);
	rig_free(rig, 0x200);
	at(rig, 400, 2);
	rig_alloc(rig, 0x300, 50, 1);
	at(rig, 430, 2);
	rig_free(rig, 0x300);
	at(rig, 500, 2);
	rig_alloc(rig, 0x300, 20, 1);
	at(rig, 900, 2);

	rig_survey(rig);
	const struct stack_stats *stack = rig_stack(rig, 1);
	cr_expect_eq(stack->min_size_bytes, 10);
	cr_expect_eq(stack->max_size_bytes, 50);
	cr_expect_eq(stack->min_lifetime_ns, 30);
	cr_expect_eq(stack->mean_lifetime_ns, 110);
	cr_expect_eq(stack->max_lifetime_ns, 200);
	cr_expect_eq(stack->oldest_live_ns, 400);
	cr_expect_eq(stack->migrated_cpu, 2);
	cr_expect_eq(stack->lifetime_overlaps, 1);
	cr_expect_eq(stack->same_alloc_cpu, 1);
	cr_expect_eq(stack->same_free_cpu, 1);
	cr_expect_eq(stack->usage.temporary, 2);
	cr_expect_eq(stack->live_bytes_error, NOT_MEASURED);
}
