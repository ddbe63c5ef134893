/* Threads, the timeline, pages, ages, and several processes in one profile. */
#include "profile/threads.h"
#include "profile/timeline.h"
#include "rig.h"

static void send_thread(struct rig *rig, const char *name, bool exited)
{
	struct event event = { .kind = EVENT_THREAD, .thread.exited = exited };
	g_strlcpy(event.thread.name, name, sizeof(event.thread.name));
	rig_send(rig, event);
}

Test(process, a_thread_is_credited_with_what_it_frees_but_not_with_a_temporary)
{
	AUTO(rig_destroy) struct rig *rig = rig_new(RIG_EXACT);
	rig_alloc(rig, 0x100, 30, 1);
	rig->tid = 101;
	send_thread(rig, "reaper", false);
	rig_free(rig, 0x100);

	cr_expect_eq(rig_survey(rig)->totals.temporary, 0);
	cr_expect_eq(rig_thread(rig, 100)->freed_bytes, 0);
	cr_expect_eq(rig_thread(rig, 101)->freed_bytes, 30);
	cr_expect_str_eq(rig_thread(rig, 101)->name, "reaper");
}

Test(process, old_exited_threads_share_one_row)
{
	AUTO(rig_destroy) struct rig *rig = rig_new(RIG_EXACT);
	for (uint32_t i = 0; i < 5000; i++) {
		rig->tid = 200 + i % 7;
		rig_alloc(rig, 0x100, 30, 1);
		rig_free(rig, 0x100);
		send_thread(rig, "request", true);
	}

	cr_expect_eq(rig_survey(rig)->threads->len, EXITED_THREAD_ROWS + 1);
	cr_expect_eq(rig_thread(rig, 0)->allocs, 5000 - EXITED_THREAD_ROWS);
	cr_expect_eq(rig_thread(rig, 203)->allocs, 1);
}

Test(process, a_long_timeline_is_bounded_and_keeps_a_spike_between_ticks)
{
	AUTO(rig_destroy) struct rig *rig = rig_new(RIG_EXACT);
	rig_alloc(rig, 0x100, 5, 1);
	for (int tick = 0; tick < 50000; tick++) {
		rig->now_ns = tick * 100 * NS_PER_MS;
		rig_tick(rig, 1000);
		if (tick == 777) {
			rig->now_ns += 30 * NS_PER_MS;
			rig_alloc(rig, 0x200, 9000, 1);
			rig_free(rig, 0x200);
		}
	}

	const GArray *timeline = rig_survey(rig)->timeline;
	const struct timeline_point *points = (struct timeline_point *)timeline->data;
	cr_expect_leq(timeline->len, TIMELINE_POINTS);
	cr_expect_geq(timeline->len, TIMELINE_POINTS / 2 - 1);
	for (guint i = 1; i < timeline->len; i++) {
		bool is_spike = points[i].time_ns / NS_PER_MS == 77730;
		cr_assert_gt(points[i].time_ns, points[i - 1].time_ns);
		cr_assert_eq(points[i].live_bytes, is_spike ? 9005 : 5);
		cr_assert_eq(points[i].rss_bytes, 2000);
	}
}

Test(process, a_page_is_pinned_once_however_many_blocks_touch_it)
{
	AUTO(rig_destroy) struct rig *rig = rig_new(RIG_EXACT);
	rig_alloc(rig, 0x1000, 16, 1);
	rig_alloc(rig, 0x1ff0, 0x2020, 1);
	rig_alloc(rig, 0x4020, 0xfe0, 1);
	rig_alloc(rig, 0x9000, 1, 1);
	cr_expect_eq(rig_survey(rig)->memory.pinned_page_bytes, 5 * 4096);
}

Test(process, older_than_changes_only_live_figures)
{
	struct coverage coverage = RIG_EXACT;
	coverage.older_than_ns = NS_PER_S;
	AUTO(rig_destroy) struct rig *rig = rig_new(coverage);
	rig_alloc(rig, 0x1000, 10, 1);
	rig->now_ns = 2 * NS_PER_S;
	rig_alloc(rig, 0x2000, 200, 1);

	const struct process_snapshot *process = rig_survey(rig);
	cr_expect_eq(process->totals.live_bytes, 10);
	cr_expect_eq(process->totals.peak_bytes, 210);
	cr_expect_eq(process->totals.frees, 0);

	rig_end(rig);
	rig->now_ns = 60 * NS_PER_S;
	process = rig_survey(rig);
	cr_expect_eq(process->totals.live_bytes, 10);
	cr_expect_eq(process->duration_ns, 2 * NS_PER_S + 1);
	cr_expect_eq(process_stack(process, 0)->oldest_live_ns, 2 * NS_PER_S + 1);
	cr_expect_eq(process->memory.pinned_page_bytes, 4096);
}

Test(process, size_filters_leave_some_figures_unmeasured)
{
	struct coverage coverage = RIG_EXACT;
	coverage.min_size_bytes = 8;
	AUTO(rig_destroy) struct rig *rig = rig_new(coverage);
	rig_alloc(rig, 0x1000, 10, 1);

	const struct process_snapshot *process = rig_survey(rig);
	cr_expect_eq(process->totals.temporary, NOT_MEASURED);
	cr_expect_eq(process_stack(process, 0)->usage.temporary, NOT_MEASURED);
	cr_expect_eq(process->quality.unknown_frees, NOT_MEASURED);
	cr_expect_eq(process->memory.pinned_page_bytes, 4096);
	cr_expect_eq(process->memory.rss_bytes, NOT_MEASURED);
}

Test(process, merged_processes_share_stacks_but_not_addresses_or_ids)
{
	AUTO(rig_destroy) struct rig *rig = rig_new(RIG_EXACT);
	for (rig->pid = 100; rig->pid < 103; rig->pid++) {
		rig_tick(rig, 1000);
		rig_alloc(rig, 0x1000, 10, 1);
		rig_name(rig, 1, rig->pid == 102 ? 2 : 1);
	}
	rig->pid = 101;
	rig_tick(rig, 1500);

	const struct process_snapshot *process = rig_survey(rig);
	cr_expect_eq(process->pid, 100);
	cr_expect_eq(process->process_count, 3);
	cr_expect_eq(process->totals.peak_bytes, 30);
	cr_expect_eq(process->memory.anon_bytes, 3500);
	cr_expect_eq(process->memory.anon_at_attach_bytes, 3000);
	cr_expect_eq(rig_stack(rig, 1)->usage.live_bytes, 20);
	cr_expect_eq(rig_stack(rig, 2)->usage.live_bytes, 10);
}

/* Process 100 holds 7 bytes, and 20 workers each end with 100,000 bytes and a mapping. */
static void recycle_workers(struct rig *rig)
{
	rig_name_sites(rig, 2);
	rig_alloc(rig, 16, 7, 2);
	rig_tick(rig, 0);
	rig->pid = 101;
	for (int worker = 0; worker < 20; worker++) {
		rig_name_sites(rig, 1);
		for (uint64_t i = 1; i <= 100; i++) {
			rig->now_ns += 10 * NS_PER_MS;
			rig_alloc(rig, i * 1024, 1000, 1);
			rig_tick(rig, i * 1000);
		}
		rig_send(rig, (struct event){ .kind = EVENT_MAP,
					      .mapping = { .address = 1 << 20,
							   .size_bytes = 4096,
							   .stack_id = 1 } });
		rig_end(rig);
		send_thread(rig, "late", true);
	}
	rig->pid = 100;
	rig->departed_blocks = 2000;
}

Test(process, recycled_workers_are_not_live_and_raise_neither_peak_nor_verdict)
{
	AUTO(rig_destroy) struct rig *rig = rig_new(RIG_EXACT);
	recycle_workers(rig);

	const struct process_snapshot *process = rig_survey(rig);
	cr_expect_eq(process->process_count, 21);
	cr_expect_eq(process->totals.live_bytes, 7);
	cr_expect_eq(process->totals.peak_bytes, 100007);
	cr_expect_eq(process->trend.verdict, VERDICT_STEADY);
	cr_expect_eq(rig_stack(rig, 1)->trend.verdict, VERDICT_STEADY);
	cr_expect_eq(rig_mapping(rig, 1)->count, 0);

	rig_send(rig, (struct event){ .kind = EVENT_END, .end.reason = END_DETACHED });
	cr_expect_eq(rig_survey(rig)->totals.live_bytes, 7);
	cr_expect_eq(process_mapped_bytes(rig->process), 0);
}

Test(process, once_all_have_ended_what_each_held_at_its_end_is_live)
{
	AUTO(rig_destroy) struct rig *rig = rig_new(RIG_EXACT);
	recycle_workers(rig);
	rig_end(rig);
	rig->departed_blocks = 0;

	cr_expect_eq(rig_survey(rig)->totals.live_bytes, 2000007);
	cr_expect_eq(rig_mapping(rig, 1)->count, 20);
	cr_expect_eq(process_mapped_bytes(rig->process), 20 * 4096);
}

Test(process, the_timeline_of_processes_let_go_together_ends_with_their_sum)
{
	AUTO(rig_destroy) struct rig *rig = rig_new(RIG_EXACT);
	for (rig->pid = 100; rig->pid < 103; rig->pid++)
		rig_alloc(rig, 16, 1000, 1);
	for (rig->pid = 100; rig->pid < 103; rig->pid++)
		rig_send(rig, (struct event){ .kind = EVENT_END, .end.reason = END_DETACHED });

	const GArray *timeline = rig_survey(rig)->timeline;
	cr_expect_eq(rig->process->totals.live_bytes, 3000);
	cr_expect_eq(g_array_index(timeline, struct timeline_point, timeline->len - 1).live_bytes,
		     3000);
}

Test(process, a_large_worker_that_ended_is_not_in_the_next_ones_peak)
{
	AUTO(rig_destroy) struct rig *rig = rig_new(RIG_EXACT);
	for (rig->pid = 100; rig->pid < 102; rig->pid++) {
		for (uint64_t i = 1; i <= 50000; i++)
			rig_alloc(rig, i * 16, rig->pid - 90, 1);
		rig_end(rig);
	}

	cr_expect_eq(rig_survey(rig)->totals.peak_bytes, 550000);
	cr_expect_eq(rig->process->totals.live_bytes, 1050000);
}
