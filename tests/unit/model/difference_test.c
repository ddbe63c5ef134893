#include <criterion/criterion.h>

#include "base/clock.h"
#include "model/difference.h"
#include "model/figures.h"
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
	const int64_t expected[] = { 40, -10, 100, -3 };

	cr_assert_eq(change->stacks->len, G_N_ELEMENTS(expected));
	for (size_t i = 0; i < G_N_ELEMENTS(expected); i++)
		cr_expect_eq(process_stack(change, i)->usage.live_bytes, expected[i]);
	cr_expect_eq(change->totals.live_bytes, 127);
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
