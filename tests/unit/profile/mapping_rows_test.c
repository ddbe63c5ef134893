#include "rig.h"

#define PAGE 4096ULL
#define SEGMENT (16 * PAGE)
#define OLDER_BASE (1ULL << 40)
#define STEPS 200
#define STEP_NS (100 * NS_PER_MS)
#define SEGMENTS_PER_HOUR (10.0 * 3600 * SEGMENT) /* at one a step */

static void map(struct rig *rig, enum mapping_kind kind, uint64_t address, uint64_t bytes)
{
	rig_send(rig, (struct event){ EVENT_MAP, .mapping = { address, bytes, 1, .kind = kind } });
}

static void older(struct rig *rig, enum mapping_kind kind, uint64_t address, uint64_t bytes)
{
	rig_send(rig, (struct event){ EVENT_OLDER_MAPPING,
				      .mapping = { address, bytes, .kind = kind } });
}

static void unmap(struct rig *rig, uint64_t address, uint64_t bytes)
{
	rig_send(rig, (struct event){ EVENT_UNMAP, .mapping = { address, .size_bytes = bytes } });
}

static void read_pages(struct rig *rig, uint64_t address, uint64_t bytes, uint64_t resident_bytes)
{
	rig_send(rig,
		 (struct event){ EVENT_RESIDENT, .resident = { address, bytes, resident_bytes } });
}

static struct rig *start(void)
{
	struct rig *rig = rig_new(RIG_EXACT);
	rig_name_sites(rig, 2);
	return rig;
}

static struct mapping_stats row(struct rig *rig)
{
	rig_survey(rig);
	cr_assert_not_null(rig_mapping(rig, 1));
	return *rig_mapping(rig, 1);
}

struct flow {
	enum mapping_kind kind;
	enum mapping_kind older_kind;
	uint64_t older_bytes;
	int dropped_of_ten;
	uint64_t resident_bytes; /* of each new segment */
	bool memory_rises;
};

static struct mapping_stats run(struct flow flow)
{
	AUTO(rig_destroy) struct rig *rig = start();

	older(rig, flow.older_kind, OLDER_BASE, STEPS * flow.older_bytes);
	for (uint64_t i = 1, gone = 0; i <= STEPS; i++) {
		rig->now_ns += STEP_NS;
		map(rig, flow.kind, i * SEGMENT, SEGMENT);
		read_pages(rig, i * SEGMENT, SEGMENT, flow.resident_bytes);
		rig_tick(rig, flow.memory_rises ? i * SEGMENT : SEGMENT);
		if ((int)(i % 10) < flow.dropped_of_ten)
			unmap(rig, OLDER_BASE + gone++ * flow.older_bytes, flow.older_bytes);
	}
	return row(rig);
}

static void expect_growth(struct mapping_stats stats, double share)
{
	cr_expect_eq(stats.trend.verdict, VERDICT_GROWING);
	cr_expect_float_eq(stats.trend.bytes_per_hour / SEGMENTS_PER_HOUR, share, share / 5);
}

Test(mapping_rows, the_verdict_is_net_of_older_mappings_of_the_same_kind)
{
	struct flow flow = { MAPPING_MEMFD, MAPPING_MEMFD, SEGMENT, 10, .resident_bytes = SEGMENT };
	cr_expect_eq(run(flow).trend.verdict, VERDICT_REPLACING);
	flow.dropped_of_ten = 9;
	expect_growth(run(flow), 0.1);
	flow.older_kind = MAPPING_SHARED;
	expect_growth(run(flow), 1);
}

Test(mapping_rows, anonymous_memory_of_another_length_excuses_nothing)
{
	struct flow flow = { MAPPING_ANONYMOUS, MAPPING_ANONYMOUS, SEGMENT, 10,
			     .resident_bytes = SEGMENT };
	cr_expect_eq(run(flow).trend.verdict, VERDICT_REPLACING);
	flow.older_bytes += PAGE; /* as a block of the allocator's has */
	expect_growth(run(flow), 1);
}

Test(mapping_rows, older_mappings_that_free_nothing_excuse_nothing)
{
	struct flow flow = { MAPPING_ANONYMOUS, MAPPING_ANONYMOUS, SEGMENT, 10, SEGMENT, true };
	cr_expect_eq(run(flow).trend.verdict, VERDICT_UNKNOWN);
}

Test(mapping_rows, the_rate_is_of_resident_memory_or_else_says_so)
{
	struct mapping_stats quarter = run((struct flow){ .resident_bytes = SEGMENT / 4 });
	expect_growth(quarter, 0.25);
	cr_expect_not(quarter.only_reserves);
	cr_expect_eq(quarter.resident_bytes, STEPS * SEGMENT / 4);

	struct mapping_stats untouched = run((struct flow){ .resident_bytes = 0 });
	expect_growth(untouched, 1);
	cr_expect(untouched.only_reserves);
	cr_expect_eq(mapping_growth(&untouched), 0);
}

Test(mapping_rows, a_reservation_that_is_being_filled_grows)
{
	AUTO(rig_destroy) struct rig *rig = start();

	map(rig, MAPPING_ANONYMOUS, OLDER_BASE, 1 << 30);
	for (uint64_t i = 1; i <= STEPS; i++) {
		rig->now_ns += STEP_NS;
		read_pages(rig, OLDER_BASE, 1 << 30, i * SEGMENT);
	}
	expect_growth(row(rig), 1);
}

Test(mapping_rows, readings_that_catch_up_are_no_growth)
{
	AUTO(rig_destroy) struct rig *rig = start();

	for (uint64_t i = 1; i <= STEPS; i++)
		map(rig, MAPPING_MEMFD, i * SEGMENT, SEGMENT);
	cr_expect_eq(row(rig).resident_bytes, NOT_MEASURED);
	for (uint64_t i = 1; i <= STEPS; i++) {
		rig->now_ns += STEP_NS;
		read_pages(rig, i * SEGMENT, SEGMENT, SEGMENT);
	}
	cr_expect_eq(row(rig).trend.verdict, VERDICT_STEADY);
}

Test(mapping_rows, pages_follow_a_range_that_is_cut_and_outlast_the_process)
{
	AUTO(rig_destroy) struct rig *rig = start();

	map(rig, MAPPING_SHARED, SEGMENT, SEGMENT);
	read_pages(rig, SEGMENT, SEGMENT, 8 * PAGE);
	unmap(rig, SEGMENT + 4 * PAGE, 8 * PAGE);
	read_pages(rig, SEGMENT, SEGMENT, SEGMENT); /* of the range as it was */
	cr_expect_eq(row(rig).resident_bytes, 4 * PAGE);
	read_pages(rig, SEGMENT, 4 * PAGE, 4 * PAGE);
	rig_end(rig);
	cr_expect_eq(row(rig).resident_bytes, 6 * PAGE);
}

Test(mapping_rows, shmdt_takes_what_is_left_of_one_segment)
{
	AUTO(rig_destroy) struct rig *rig = start();

	map(rig, MAPPING_SYSTEM_V, SEGMENT, SEGMENT);
	map(rig, MAPPING_SYSTEM_V, 2 * SEGMENT, SEGMENT);
	unmap(rig, SEGMENT + PAGE, PAGE);
	unmap(rig, 0, 0);
	cr_expect_eq(row(rig).count, 3);
	unmap(rig, SEGMENT, 0);
	cr_expect_eq(row(rig).live_bytes, SEGMENT);
}

Test(mapping_rows, an_older_mapping_keeps_its_kind_when_it_is_remapped)
{
	AUTO(rig_destroy) struct rig *rig = start();

	older(rig, MAPPING_MEMFD, OLDER_BASE, SEGMENT);
	rig_send(rig, (struct event){ EVENT_REMAP,
				      .mapping = { SEGMENT, 2 * SEGMENT, 1, OLDER_BASE, SEGMENT,
						   .old_time_ns = RIG_START_NS + rig->now_ns } });
	cr_expect_eq(row(rig).kind, MAPPING_MEMFD);
	cr_expect_eq(row(rig).live_bytes, 2 * SEGMENT);
}
