#include "rig.h"

#define PAGE 4096ULL

static void map(struct rig *rig, uint64_t page, uint64_t pages, uint64_t stack_id)
{
	rig_send(rig,
		 (struct event){ .kind = EVENT_MAP,
				 .mapping = { page * PAGE, pages * PAGE, .stack_id = stack_id } });
}

static void unmap(struct rig *rig, uint64_t page, uint64_t pages, uint64_t began_ns)
{
	rig_send(rig, (struct event){ .kind = EVENT_UNMAP,
				      .time_ns = RIG_START_NS + began_ns,
				      .mapping = { page * PAGE, .size_bytes = pages * PAGE } });
}

/* Of two pages, to four, by stack 2. */
static void remap(struct rig *rig, uint64_t old_page, uint64_t page, uint64_t began_ns)
{
	rig_send(rig,
		 (struct event){ .kind = EVENT_REMAP,
				 .mapping = { page * PAGE, 4 * PAGE, 2, old_page * PAGE, 2 * PAGE,
					      .old_time_ns = RIG_START_NS + began_ns } });
}

static void expect_mapped(struct rig *rig, uint64_t site, int64_t count, int64_t pages)
{
	rig_survey(rig);
	cr_assert_not_null(rig_mapping(rig, site));
	cr_expect_eq(rig_mapping(rig, site)->count, count);
	cr_expect_eq(rig_mapping(rig, site)->live_bytes, pages * (int64_t)PAGE);
}

Test(ranges, unmaps_and_fixed_maps_take_any_part)
{
	AUTO(rig_destroy) struct rig *rig = rig_new(RIG_EXACT);
	rig_name_sites(rig, 2);
	map(rig, 10, 10, 1);
	unmap(rig, 12, 2, rig->now_ns);
	expect_mapped(rig, 1, 2, 8);
	unmap(rig, 0, 11, rig->now_ns);
	unmap(rig, 19, 50, rig->now_ns);
	expect_mapped(rig, 1, 2, 6);
	map(rig, 11, 4, 2);
	expect_mapped(rig, 1, 1, 4);
	rig_end(rig);
	expect_mapped(rig, 2, 1, 4);
	cr_expect_eq(rig->process->totals.allocs, 0);
	cr_expect_eq(rig->process->stacks->len, 0);
}

Test(ranges, a_late_unmap_spares_what_was_mapped_after_it_began)
{
	AUTO(rig_destroy) struct rig *rig = rig_new(RIG_EXACT);
	rig_name_sites(rig, 2);
	map(rig, 10, 10, 1);
	uint64_t began_ns = rig->now_ns++;
	map(rig, 12, 2, 2);
	unmap(rig, 10, 10, began_ns);
	expect_mapped(rig, 1, 0, 0);
	expect_mapped(rig, 2, 1, 2);
}

Test(ranges, a_remap_is_tracked_only_if_its_old_range_was)
{
	AUTO(rig_destroy) struct rig *rig = rig_new(RIG_EXACT);
	rig_name_sites(rig, 3);
	map(rig, 10, 2, 1);
	remap(rig, 10, 10, rig->now_ns);
	remap(rig, 50, 60, rig->now_ns);
	expect_mapped(rig, 1, 0, 0);
	expect_mapped(rig, 2, 1, 4);

	map(rig, 20, 2, 1);
	uint64_t began_ns = rig->now_ns++;
	map(rig, 20, 2, 3);
	remap(rig, 20, 30, began_ns);
	expect_mapped(rig, 2, 2, 8);
	expect_mapped(rig, 3, 1, 2);
}

Test(ranges, the_allocators_own_do_not_count_even_if_that_is_learnt_late)
{
	AUTO(rig_destroy) struct rig *rig = rig_new(RIG_EXACT);
	const struct frame frame = { 1, 9, 0 };

	rig_name_sites(rig, 1);
	map(rig, 10, 2, 9);
	map(rig, 20, 3, STACK_ID_ONE_OFF | 1);
	expect_mapped(rig, 0, 2, 5);

	rig_name(rig, STACK_ID_ONE_OFF | 1, 1);
	rig_send(rig, (struct event){
			      .kind = EVENT_STACK,
			      .stack = { 9, .in_allocator = true, .depth = 1, .frames = &frame } });
	unmap(rig, 20, 1, rig->now_ns);
	expect_mapped(rig, 1, 1, 2);
	cr_expect_eq(rig->process->mappings->len, 1);
}

Test(ranges, arenas_that_pile_up_are_growing_unless_unmaps_were_dropped)
{
	AUTO(rig_destroy) struct rig *rig = rig_new(RIG_EXACT);
	rig_name_sites(rig, 2);
	map(rig, 1, 100, 2);
	for (uint64_t i = 1; i <= 30; i++) {
		rig->now_ns += NS_PER_S;
		map(rig, i * 256, 256, 1);
	}
	rig_survey(rig);
	cr_expect_eq(rig_mapping(rig, 1)->trend.verdict, VERDICT_GROWING);
	cr_expect_float_eq(rig_mapping(rig, 1)->trend.bytes_per_hour / 3600.0, 1 << 20, 50000);
	cr_expect_eq(rig_mapping(rig, 2)->trend.verdict, VERDICT_STEADY);

	rig_send(rig, (struct event){ .kind = EVENT_LOSS, .loss.dropped_mappings = 1 });
	rig_survey(rig);
	cr_expect_eq(rig_mapping(rig, 1)->trend.verdict, VERDICT_UNKNOWN);
}
