#include <criterion/criterion.h>
#include <math.h>

#include "base/clock.h"
#include "snapshot/comparison.h"
#include "snapshot/difference.h"
#include "snapshot/figure_warnings.h"
#include "snapshot/figures.h"
#include "support/snapshot_builder.h"

/* The same stacks in the same order, so that their nodes agree as they do within a run. */
static struct process_snapshot *build_moment(struct snapshot *snapshot, int64_t rising,
					     int64_t falling)
{
	struct process_snapshot *process = build_process(snapshot, 7, "svc");

	build_stack(process, "level < main", held(1, 500));
	build_stack(process, "rising < main", held(rising, rising * 10));
	build_stack(process, "falling < main", held(falling, falling * 10));
	build_mapping(process, "arena < main", rising, rising * 4096);
	build_thread(process, (struct thread_stats){ 9, "first", 5, 50, 0 });
	build_thread(process, (struct thread_stats){ 9, "second", rising, 0, 0 });
	process->size_classes[4].live_blocks = rising + falling;
	process->memory.anon_bytes = rising * 1000;
	return process;
}

Test(difference, holds_what_changed_and_adds_up_to_the_totals)
{
	AUTO(snapshot_unref) struct snapshot *then = snapshot_new();
	AUTO(snapshot_unref) struct snapshot *now = snapshot_new();
	struct process_snapshot *before = build_moment(then, 2, 9);
	struct process_snapshot *after = build_moment(now, 6, 8);
	before->duration_ns = NS_PER_S;
	build_stack(before, "", held(1, 3));
	build_stack(after, "new < main", held(1, 100));
	build_thread(before, (struct thread_stats){ 11, "exits", 30, 0, 0 });
	build_thread(after, (struct thread_stats){ 0, "", 32, 0, 0 });

	AUTO(snapshot_unref) struct snapshot *changes = snapshot_since(now, then);
	const struct process_snapshot *change = snapshot_process(changes, 0);
	const int64_t expected[] = { 40, -10, 100 };

	cr_assert_eq(change->stacks->len, G_N_ELEMENTS(expected));
	for (size_t i = 0; i < G_N_ELEMENTS(expected); i++)
		cr_expect_eq(process_stack(change, i)->usage.live_bytes, expected[i]);
	cr_expect_eq(change->totals.live_bytes, 130);
	cr_expect_eq(process_stack(change, 0)->max_size_bytes, NOT_MEASURED);
	cr_expect_eq(process_mapped_bytes(change), 4 * 4096);
	cr_expect_eq(g_array_index(change->threads, struct thread_stats, 0).allocs, 0);
	cr_expect_eq(g_array_index(change->threads, struct thread_stats, 1).allocs, 4);
	cr_expect_eq(g_array_index(change->threads, struct thread_stats, 2).allocs, 2);
	cr_expect_eq(g_array_index(after->threads, struct thread_stats, 1).allocs, 6);
	cr_expect_eq(change->size_classes[4].live_blocks, 3);
	cr_expect_eq(change->memory.anon_at_attach_bytes, 2000);
	cr_expect_eq(change->since_ns, NS_PER_S);
}

Test(difference, a_stack_that_allocated_as_often_but_more_bytes_has_a_row)
{
	AUTO(snapshot_unref) struct snapshot *base = snapshot_new();
	AUTO(snapshot_unref) struct snapshot *now = snapshot_new();
	build_stack(build_process(base, 7, "svc"), "parse < main",
		    (struct usage){ .allocs = 5, .frees = 5, .alloc_bytes = 100 });
	build_stack(build_process(now, 8, "svc"), "parse < main",
		    (struct usage){ .allocs = 5, .frees = 5, .alloc_bytes = 900 });

	AUTO(snapshot_unref) struct snapshot *changes = snapshot_compare(now, base);
	const struct process_snapshot *change = snapshot_process(changes, 0);

	cr_expect_eq(change->totals.alloc_bytes, 800);
	cr_assert_eq(change->stacks->len, 1);
	cr_expect_eq(process_stack(change, 0)->usage.alloc_bytes, 800);
}

Test(difference, a_warning_of_unseen_growth_is_of_its_own_span)
{
	AUTO(snapshot_unref) struct snapshot *then = snapshot_new();
	AUTO(snapshot_unref) struct snapshot *now = snapshot_new();
	struct process_snapshot *before = build_process(then, 7, "svc");
	struct process_snapshot *after = build_process(now, 7, "svc");
	build_stack(after, "main", held(1, 100));
	after->memory.anon_at_attach_bytes = 0;
	after->memory.anon_bytes = 100 << 20;
	figure_warnings_add(after);
	cr_assert_eq(warning_at(after->warnings, 0)->numbers[0], 100 << 20);

	before->memory.anon_bytes = 90 << 20;
	AUTO(snapshot_unref) struct snapshot *some = snapshot_since(now, then);
	before->memory.anon_bytes = 100 << 20;
	AUTO(snapshot_unref) struct snapshot *none = snapshot_since(now, then);

	cr_assert_eq(snapshot_process(some, 0)->warnings->len, 1);
	cr_expect_eq(warning_at(snapshot_process(some, 0)->warnings, 0)->numbers[0], 10 << 20);
	cr_expect_eq(snapshot_process(none, 0)->warnings->len, 0);
}

Test(difference, a_program_started_by_exec_is_not_compared_with_the_one_before)
{
	AUTO(snapshot_unref) struct snapshot *then = snapshot_new();
	AUTO(snapshot_unref) struct snapshot *now = snapshot_new();
	build_moment(then, 2, 9);
	build_moment(now, 2, 9);
	build_moment(now, 1, 1);

	AUTO(snapshot_unref) struct snapshot *changes = snapshot_since(now, then);

	cr_expect_eq(snapshot_process(changes, 0)->stacks->len, 0);
	cr_expect_eq(snapshot_process(changes, 1)->totals.live_bytes, 520);
	cr_expect_eq(snapshot_process(changes, 1)->totals.temporary, 0);
}

Test(difference, a_process_is_not_compared_with_a_larger_one_that_had_its_pid)
{
	AUTO(snapshot_unref) struct snapshot *then = snapshot_new();
	AUTO(snapshot_unref) struct snapshot *now = snapshot_new();
	build_moment(then, 2, 9);
	build_stack(build_process(now, 7, "other"), "main", held(1, 100));

	AUTO(snapshot_unref) struct snapshot *changes = snapshot_since(now, then);

	cr_expect_eq(snapshot_process(changes, 0)->stacks->len, 1);
	cr_expect_eq(snapshot_process(changes, 0)->totals.live_bytes, 100);
}

Test(difference, allocations_that_were_waiting_for_their_stack_leave_no_row)
{
	AUTO(snapshot_unref) struct snapshot *then = snapshot_new();
	AUTO(snapshot_unref) struct snapshot *now = snapshot_new();
	struct process_snapshot *before = build_process(then, 7, "svc");
	struct process_snapshot *after = build_process(now, 7, "svc");
	build_stack(before, "", held(9, 90));
	build_mapping(before, "", 1, 4096);
	build_stack(after, "", held(2, 20));
	build_stack(after, "late < main", held(10, 100));

	AUTO(snapshot_unref) struct snapshot *changes = snapshot_since(now, then);
	const struct process_snapshot *change = snapshot_process(changes, 0);

	cr_assert_eq(change->stacks->len, 1);
	cr_expect_eq(process_stack(change, 0)->usage.allocs, 10);
	cr_expect_eq(change->totals.allocs, 10);
	cr_expect_eq(change->mappings->len, 0);
}

#define INTERVAL 10000

/* Of small blocks, each sample stands for INTERVAL bytes, and adds its square to the variance. */
static void build_sampled(struct process_snapshot *process, const char *stack, int64_t taken,
			  int64_t freed)
{
	struct usage usage = held(taken - freed, (taken - freed) * INTERVAL);
	usage.allocs = taken;
	usage.frees = freed;
	usage.alloc_bytes = taken * INTERVAL;

	build_stack(process, stack, usage)->live_bytes_error =
		llround(sqrt((double)(taken - freed)) * INTERVAL);
	process->coverage.sample_bytes = INTERVAL;
	process->live_bytes_error = llround(sqrt((double)process->totals.live_blocks) * INTERVAL);
}

Test(difference, has_the_margin_of_the_samples_that_came_and_went)
{
	AUTO(snapshot_unref) struct snapshot *then = snapshot_new();
	AUTO(snapshot_unref) struct snapshot *now = snapshot_new();
	struct process_snapshot *before = build_process(then, 7, "svc");
	struct process_snapshot *after = build_process(now, 7, "svc");
	build_sampled(before, "level", 10000, 0);
	build_sampled(after, "level", 10000, 0);
	build_sampled(before, "leak", 10000, 0);
	build_sampled(after, "leak", 10009, 0);
	build_sampled(before, "drain", 10000, 0);
	build_sampled(after, "drain", 10000, 16);
	build_sampled(before, "cache", 72, 0);
	build_sampled(after, "cache", 5072, 5000);
	figure_warnings_add(after);

	AUTO(snapshot_unref) struct snapshot *changes = snapshot_since(now, then);
	const struct process_snapshot *change = snapshot_process(changes, 0);
	const int64_t roots_of_samples[] = { 3, 4, 12 };

	cr_assert_eq(change->stacks->len, G_N_ELEMENTS(roots_of_samples));
	for (size_t i = 0; i < G_N_ELEMENTS(roots_of_samples); i++)
		cr_expect_float_eq(process_stack(change, i)->live_bytes_error,
				   roots_of_samples[i] * INTERVAL, 50);
	cr_expect_float_eq(change->live_bytes_error, 13 * INTERVAL, 50);
	cr_assert_eq(change->warnings->len, 1);
	cr_expect(strstr(warning_at(change->warnings, 0)->text,
			 "change in the live total is within 253.9 KiB"));
}

Test(difference, between_two_runs_has_the_margins_of_both)
{
	AUTO(snapshot_unref) struct snapshot *base = snapshot_new();
	AUTO(snapshot_unref) struct snapshot *now = snapshot_new();
	struct process_snapshot *before = build_process(base, 7, "svc");
	struct process_snapshot *after = build_process(now, 8, "svc");
	build_sampled(before, "level", 72, 0);
	build_sampled(after, "level", 72, 0);
	build_sampled(before, "leak", 9, 0);
	build_sampled(after, "leak", 16, 0);

	AUTO(snapshot_unref) struct snapshot *changes = snapshot_compare(now, base);
	const struct process_snapshot *change = snapshot_process(changes, 0);

	cr_assert_eq(change->stacks->len, 1);
	cr_expect_float_eq(process_stack(change, 0)->live_bytes_error, 5 * INTERVAL, 50);
	cr_expect_float_eq(change->live_bytes_error, 13 * INTERVAL, 50);
}
