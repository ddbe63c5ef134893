#include "rig.h"

#define A 0x10000
#define B 0x20000

static struct rig *rig_with_sites(void)
{
	struct rig *rig = rig_new(RIG_EXACT);
	rig_name_sites(rig, 3);
	return rig;
}

Test(live_set, alloc_free_alloc_at_one_address_leaves_the_second_block)
{
	AUTO(rig_destroy) struct rig *rig = rig_with_sites();
	rig_alloc(rig, A, 64, 1);
	rig_free(rig, A);
	rig_alloc(rig, A, 24, 2);

	const struct process_snapshot *process = rig_survey(rig);
	cr_expect_eq(rig_stack(rig, 1)->usage.live_bytes, 0);
	cr_expect_eq(rig_stack(rig, 2)->usage.live_bytes, 24);
	cr_expect_eq(process->totals.peak_bytes, 64);
	cr_expect_eq(process->quality.unknown_frees, 0);
}

Test(live_set, a_deferred_free_of_a_replaced_block_is_neither_second_nor_unknown)
{
	AUTO(rig_destroy) struct rig *rig = rig_with_sites();
	rig_alloc(rig, A, 64, 1);
	uint64_t freed_ns = rig->now_ns++;
	rig_alloc(rig, A, 24, 2);
	rig_free(rig, A);
	rig_alloc(rig, A, 8, 3);
	rig_defer_free(rig, A, freed_ns);

	const struct process_snapshot *process = rig_survey(rig);
	cr_expect_eq(process->totals.frees, 2);
	cr_expect_eq(process->totals.live_bytes, 8);
	cr_expect_eq(process->quality.unknown_frees, 0);
	cr_expect_eq(rig_thread(rig, 100)->freed_bytes, 88);
	cr_expect_eq(rig_stack(rig, 1)->max_lifetime_ns, NOT_MEASURED);
}

Test(live_set, a_free_from_before_the_attach_is_only_unknown)
{
	AUTO(rig_destroy) struct rig *rig = rig_with_sites();
	rig_free(rig, A);
	rig_free(rig, 0);
	rig_block(rig, EVENT_RELEASE, B, 0, 0);
	rig_block(rig, EVENT_RESIZE_FAILED, 0, 0, 0);
	rig_block(rig, EVENT_RELEASE, B, 0, 0);
	rig_block(rig, EVENT_RESIZED, B, 10, 1);

	const struct process_snapshot *process = rig_survey(rig);
	cr_expect_eq(process->quality.unknown_frees, 2);
	cr_expect_eq(process->totals.frees, 0);
	cr_expect_eq(process->totals.live_bytes, 10);
}

Test(live_set, a_resize_moves_the_block_to_its_own_stack_and_class)
{
	AUTO(rig_destroy) struct rig *rig = rig_with_sites();
	rig_alloc(rig, A, 64, 1);
	rig_block(rig, EVENT_RELEASE, A, 0, 0);
	rig_free(rig, A);
	rig_block(rig, EVENT_RESIZED, B, 200, 2);

	const struct process_snapshot *process = rig_survey(rig);
	cr_expect_eq(process->totals.allocs, 2);
	cr_expect_eq(process->totals.frees, 1);
	cr_expect_eq(process->totals.peak_bytes, 200);
	cr_expect_eq(process->reallocs, 1);
	cr_expect_eq(process->quality.unknown_frees, 0);
	cr_expect_eq(rig_stack(rig, 2)->usage.live_bytes, 200);
	cr_expect_eq(process->size_classes[7].allocs, 1);
	cr_expect_eq(process->size_classes[8].allocs, 0);
	cr_expect_eq(process->size_classes[8].live_blocks, 1);
}

Test(live_set, a_failed_resize_changes_nothing)
{
	AUTO(rig_destroy) struct rig *rig = rig_new(RIG_EXACT);
	rig_alloc(rig, A, 64, STACK_ID_ONE_OFF | 5);
	rig_name_sites(rig, 1);
	rig_block(rig, EVENT_RELEASE, A, 0, 0);
	rig_name(rig, STACK_ID_ONE_OFF | 5, 1);
	rig_survey(rig);
	rig_block(rig, EVENT_RESIZE_FAILED, 0, 0, 0);

	rig_survey(rig);
	cr_expect_eq(rig_stack(rig, 1)->usage.frees, 0);
	cr_expect_eq(rig_stack(rig, 1)->usage.live_bytes, 64);
	cr_expect_eq(rig_stack(rig, 1)->usage.temporary, 0);
	cr_expect_eq(rig_thread(rig, 100)->freed_bytes, 0);
}

Test(live_set, a_block_is_live_throughout_its_resize_even_once_its_address_is_reused)
{
	AUTO(rig_destroy) struct rig *rig = rig_with_sites();
	rig_alloc(rig, A, 64, 1);
	rig_block(rig, EVENT_RELEASE, A, 0, 0);
	cr_expect_eq(rig_survey(rig)->totals.live_bytes, 64);
	cr_expect_eq(rig->process->totals.frees, 0);

	rig_free(rig, A);
	rig->tid++;
	rig_alloc(rig, A, 8, 2);
	cr_expect_eq(rig_survey(rig)->totals.live_bytes, 72);

	rig->tid--;
	struct survey *survey = survey_begin(rig->profile, RIG_START_NS + rig->now_ns);
	rig_block(rig, EVENT_RESIZED, B, 32, 3);
	while (!survey_step(survey))
		continue;
	cr_expect_eq(rig_finish(rig, survey)->totals.live_bytes, 72);
	cr_expect_eq(rig_survey(rig)->totals.live_bytes, 40);
	cr_expect_eq(rig->process->totals.peak_bytes, 72);
	cr_expect_eq(rig->process->quality.unknown_frees, 0);
}

Test(live_set, a_run_that_ends_inside_a_resize_keeps_the_block)
{
	AUTO(rig_destroy) struct rig *rig = rig_with_sites();
	rig_alloc(rig, A, 64, 1);
	rig_block(rig, EVENT_RELEASE, A, 0, 0);
	rig_end(rig);
	cr_expect_eq(rig_survey(rig)->totals.live_bytes, 64);
}

Test(live_set, a_free_that_passes_two_probes_is_one_free)
{
	AUTO(rig_destroy) struct rig *rig = rig_with_sites();
	rig_alloc(rig, A, 64, 1);
	rig_free(rig, A);
	rig_free(rig, A);
	rig_free(rig, B);
	rig_free(rig, B);
	cr_expect_eq(rig_survey(rig)->totals.frees, 1);
	cr_expect_eq(rig->process->quality.unknown_frees, 1);
}

Test(live_set, a_released_block_is_freed_if_the_result_is_lost_or_the_allocator_freed_it)
{
	AUTO(rig_destroy) struct rig *rig = rig_with_sites();
	rig_alloc(rig, A, 64, 1);
	rig_alloc(rig, B, 32, 1);
	rig_block(rig, EVENT_RELEASE, A, 0, 0);
	rig_send(rig, (struct event){ .kind = EVENT_LOSS, .loss.dropped_allocs = 1 });
	cr_expect_eq(rig_survey(rig)->totals.live_bytes, 32);

	rig_block(rig, EVENT_RELEASE, B, 0, 0);
	rig_free(rig, B);
	rig_block(rig, EVENT_RESIZE_FAILED, 0, 0, 0);
	cr_expect_eq(rig_survey(rig)->totals.live_bytes, 0);
	cr_expect_eq(rig->process->quality.unknown_frees, 0);
}

Test(live_set, a_failure_that_follows_a_lost_result_revives_nothing)
{
	AUTO(rig_destroy) struct rig *rig = rig_with_sites();
	rig_alloc(rig, A, 64, 1);
	rig_alloc(rig, B, 32, 1);
	rig_block(rig, EVENT_RELEASE, A, 0, 0);
	rig_free(rig, B);
	rig_block(rig, EVENT_RESIZE_FAILED, 0, 0, 0);
	cr_expect_eq(rig_survey(rig)->totals.live_bytes, 0);
}

Test(live_set, sizes_pass_four_gibibytes)
{
	AUTO(rig_destroy) struct rig *rig = rig_with_sites();
	rig_alloc(rig, 1ULL << 40, 5ULL << 32, 1);
	rig_alloc(rig, A, 0, 1);

	const struct process_snapshot *process = rig_survey(rig);
	cr_expect_eq(process->totals.live_bytes, 5LL << 32);
	cr_expect_eq(process->size_classes[0].live_blocks, 1);
	cr_expect_eq(process->size_classes[32].live_blocks, 1);
	cr_expect_eq(process->memory.pinned_page_bytes, (5LL << 32) + 4096);
}

Test(live_set, blocks_from_before_a_loss_are_uncertain_until_freed)
{
	AUTO(rig_destroy) struct rig *rig = rig_with_sites();
	for (uint64_t i = 1; i <= 50000; i++)
		rig_alloc(rig, i * 16, 10, 1);
	uint64_t late_ns = rig->now_ns++;
	rig_lose_frees(rig);
	rig_send(rig, (struct event){ .kind = EVENT_ALLOC,
				      .tid = 101,
				      .time_ns = RIG_START_NS + late_ns,
				      .block = { 8, 10, 1, 0 } });
	rig_alloc(rig, 1ULL << 30, 7, 2);
	rig_free(rig, 16);

	const struct process_snapshot *process = rig_survey(rig);
	cr_expect_eq(process->totals.live_bytes, 7);
	cr_expect_eq(process->totals.peak_bytes, 500000);
	cr_expect_eq(process->quality.uncertain_blocks, 50000);
	cr_expect_eq(process->quality.uncertain_bytes, 500000);
	cr_expect_eq(process->quality.dropped_frees, 1);
}

Test(live_set, past_the_budget_blocks_are_dropped_but_never_frees)
{
	AUTO(rig_destroy) struct rig *rig = rig_with_sites();
	rig->allowance.limit_bytes = 1 << 20;
	for (uint64_t i = 1; i <= 100000; i++)
		rig_alloc(rig, i * 16, 10, 1);
	cr_expect_lt(rig->allowance.used_bytes, 1.1 * (1 << 20));
	rig_alloc(rig, 16, 10, 99);

	const struct process_snapshot *process = rig_survey(rig);
	cr_expect(process->quality.hit_memory_limit);
	cr_expect_gt(process->totals.live_blocks, 20000);
	cr_expect_eq(process->totals.allocs + process->quality.dropped_allocs, 100001);
	cr_expect_eq(process->stacks->len, 1);
	cr_expect_eq(process->totals.frees, 1);

	for (uint64_t i = 1; i <= 100000; i++)
		rig_free(rig, i * 16);
	rig_alloc(rig, 16, 3, 2);
	cr_expect_eq(rig_survey(rig)->totals.live_bytes, 3);
}

Test(live_set, a_block_costs_at_most_48_bytes_at_every_size)
{
	AUTO(rig_destroy) struct rig *rig = rig_with_sites();
	uint64_t before = rig->allowance.used_bytes;
	double worst = 0;

	for (uint64_t i = 1; i <= 150000; i++) {
		rig_alloc(rig, i * 32, 10, 1);
		if (i > 1000)
			worst = MAX(worst,
				    (double)(rig->allowance.used_bytes - before) / (double)i);
	}
	cr_expect_leq(worst, 48);
}

Test(live_set, addresses_that_come_again_with_no_free_make_every_block_uncertain)
{
	AUTO(rig_destroy) struct rig *rig = rig_with_sites();
	rig_alloc(rig, B, 32, 2);
	for (int i = 0; i < 100; i++)
		rig_alloc(rig, A, 64, 1);
	rig_tick(rig, 0);
	cr_expect_eq(rig_survey(rig)->quality.uncertain_blocks, 0, "the frees may yet come");

	rig->now_ns += 2 * NS_PER_S;
	rig_tick(rig, 0);
	rig_alloc(rig, B + 64, 32, 2);
	cr_expect_eq(rig_survey(rig)->quality.uncertain_blocks, 3);
	cr_expect_eq(rig->process->totals.live_bytes, 0);
}
