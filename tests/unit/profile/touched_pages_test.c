#include "rig.h"

#define PAGE 4096LL
#define HUGE_PAGES 512
#define PAGES 65536
#define FIRST_ADDRESS (1ULL << 32)
#define TICK_NS (100 * NS_PER_MS)

/* A process's pages, and the kernel's answers about them. */
struct memory_rig {
	struct rig *rig;
	bool exists[PAGES];
	bool is_huge[PAGES / HUGE_PAGES];
	int64_t anon_bytes;
	uint64_t checked; /* pages, so far */
};

static struct memory_rig *memory_rig_new(void)
{
	struct memory_rig *memory = NEW(struct memory_rig, .rig = rig_new(RIG_EXACT));
	rig_name_sites(memory->rig, 3);
	rig_tick(memory->rig, 0);
	return memory;
}

static void memory_rig_free(struct memory_rig *memory)
{
	rig_destroy(memory->rig);
	g_free(memory);
}
DEFINE_AUTO(struct memory_rig, memory_rig_free)

static uint64_t address_of(int64_t page)
{
	return FIRST_ADDRESS + page * PAGE;
}

static void set(struct memory_rig *memory, int64_t first, int64_t count, bool exists)
{
	for (int64_t page = first; page < first + count; page++) {
		memory->anon_bytes += (exists - memory->exists[page]) * PAGE;
		memory->exists[page] = exists;
	}
}

static void touch(struct memory_rig *memory, int64_t first, int64_t count, uint64_t site)
{
	set(memory, first, count, true);
	for (int64_t page = first; page < first + count; page++)
		rig_block(memory->rig, EVENT_TOUCH, address_of(page), PAGE, site);
}

static void answer(struct memory_rig *memory, GArray *checks)
{
	FOR_EACH(struct page_check, check, checks) {
		uint64_t page = (check->address - FIRST_ADDRESS) / PAGE;
		const bool *around = memory->exists + page / HUGE_PAGES * HUGE_PAGES;
		check->exists = memory->exists[page];
		check->is_huge = memory->is_huge[page / HUGE_PAGES];
		for (int i = 0; i < HUGE_PAGES; i++)
			check->pages_around += around[i];
	}
	memory->checked += checks->len;
	rig_send(memory->rig, (struct event){ EVENT_PAGES_CHECKED, .checks = checks });
}

static void tick(struct memory_rig *memory)
{
	memory->rig->now_ns += TICK_NS;
	rig_tick(memory->rig, memory->anon_bytes);
	g_autoptr(GArray) checks =
		profile_pages_to_check(memory->rig->profile, memory->rig->pid, false);
	if (checks)
		answer(memory, checks);
}

static struct touch_stats row(struct memory_rig *memory, uint64_t site)
{
	FOR_EACH(const struct touch_stats, each, rig_survey(memory->rig)->touches) {
		if (rig_site(memory->rig, each->node) == site)
			return *each;
	}
	cr_assert_fail("no row for site %d", (int)site);
	return (struct touch_stats){ 0 };
}

static void expect_rate(struct touch_stats stats, double pages_per_tick)
{
	double per_hour = pages_per_tick * PAGE * 36000;
	cr_expect_eq(stats.trend.verdict, VERDICT_GROWING);
	cr_expect_float_eq((double)stats.trend.bytes_per_hour, per_hour, per_hour / 10);
}

Test(touched_pages, a_page_counts_only_while_checks_find_it)
{
	AUTO(memory_rig_free) struct memory_rig *memory = memory_rig_new();
	touch(memory, 0, 10, 1);
	set(memory, 0, 2, false);
	tick(memory);
	cr_expect_eq(row(memory, 1).resident_bytes, 8 * PAGE);

	set(memory, 2, 3, false);
	tick(memory);
	cr_expect_eq(row(memory, 1).resident_bytes, 5 * PAGE);
	cr_expect_eq(row(memory, 1).touched_bytes, 10 * PAGE);
}

Test(touched_pages, nothing_is_read_while_nothing_changes)
{
	AUTO(memory_rig_free) struct memory_rig *memory = memory_rig_new();
	touch(memory, 0, 10, 1);
	for (int i = 0; i < 10; i++)
		tick(memory);
	cr_expect_eq(memory->checked, 10);
}

Test(touched_pages, a_page_that_is_new_again_leaves_its_stack)
{
	AUTO(memory_rig_free) struct memory_rig *memory = memory_rig_new();
	touch(memory, 0, 10, 1);
	tick(memory);
	touch(memory, 0, 3, 2);
	rig_block(memory->rig, EVENT_TOUCH, address_of(9), 0, 0);
	tick(memory);
	cr_expect_eq(row(memory, 1).resident_bytes, 6 * PAGE);
	cr_expect_eq(row(memory, 2).resident_bytes, 3 * PAGE);
}

Test(touched_pages, a_late_answer_says_nothing_of_a_newer_touch)
{
	AUTO(memory_rig_free) struct memory_rig *memory = memory_rig_new();
	touch(memory, 0, 1, 1);
	g_autoptr(GArray) gone =
		profile_pages_to_check(memory->rig->profile, memory->rig->pid, false);
	touch(memory, 0, 1, 2);
	rig_send(memory->rig, (struct event){ EVENT_PAGES_CHECKED, .checks = gone });
	tick(memory);
	cr_expect_eq(row(memory, 2).resident_bytes, PAGE);
}

Test(touched_pages, pages_follow_a_remap_and_go_with_an_unmap)
{
	AUTO(memory_rig_free) struct memory_rig *memory = memory_rig_new();
	struct rig *rig = memory->rig;
	touch(memory, 0, 10, 1);
	tick(memory);
	set(memory, 0, 10, false);
	set(memory, 100, 8, true);
	rig_send(rig, (struct event){ EVENT_REMAP,
				      .mapping = { .address = address_of(100),
						   .size_bytes = 8 * PAGE,
						   .old_address = address_of(0),
						   .old_size_bytes = 10 * PAGE,
						   .old_time_ns = RIG_START_NS + rig->now_ns } });
	tick(memory);
	cr_expect_eq(row(memory, 1).resident_bytes, 8 * PAGE);

	rig_send(rig, (struct event){ EVENT_UNMAP, .mapping = { .address = address_of(102),
								.size_bytes = 3 * PAGE } });
	cr_expect_eq(row(memory, 1).resident_bytes, 5 * PAGE);
}

Test(touched_pages, a_huge_page_counts_whole_unless_it_was_put_together_later)
{
	AUTO(memory_rig_free) struct memory_rig *memory = memory_rig_new();
	touch(memory, 0, 1, 1);
	touch(memory, HUGE_PAGES, 3, 2);
	set(memory, 0, 2LL * HUGE_PAGES, true);
	memory->is_huge[0] = memory->is_huge[1] = true;
	tick(memory);
	cr_expect_eq(row(memory, 1).resident_bytes, HUGE_PAGES * PAGE);
	cr_expect_eq(row(memory, 2).resident_bytes, 3 * PAGE);

	memory->is_huge[0] = false;
	set(memory, 0, HUGE_PAGES - 100, false);
	tick(memory);
	cr_expect_eq(row(memory, 1).resident_bytes, 100 * PAGE);
}

Test(touched_pages, thinning_bounds_memory_and_keeps_each_level)
{
	AUTO(memory_rig_free) struct memory_rig *memory = memory_rig_new();
	touch(memory, 0, 3, 2);
	for (int64_t first = 1000; first < 61000; first += 200) {
		touch(memory, first, 200, 1);
		tick(memory);
	}
	cr_expect_eq(row(memory, 1).resident_bytes, 60000 * PAGE);
	cr_expect_eq(row(memory, 2).resident_bytes, 3 * PAGE);
	cr_expect_lt(memory->rig->allowance.used_bytes, 1 << 20);

	for (int64_t page = 1000; page < 61000; page += 2)
		set(memory, page, 1, false);
	tick(memory);
	tick(memory);
	cr_expect_float_eq((double)row(memory, 1).resident_bytes, 30000 * PAGE, 2000 * PAGE);
}

Test(touched_pages, a_stack_that_is_named_late_or_never_keeps_its_pages_past_the_end)
{
	AUTO(memory_rig_free) struct memory_rig *memory = memory_rig_new();
	touch(memory, 0, 1, 1);
	touch(memory, 1, 1, STACK_ID_ONE_OFF | 7);
	touch(memory, 2, 4, 9);
	tick(memory);
	rig_name(memory->rig, STACK_ID_ONE_OFF | 7, 1);
	touch(memory, 10, 1, 1);
	rig_end(memory->rig);
	cr_expect_eq(row(memory, 1).resident_bytes, 3 * PAGE);
	cr_expect_eq(row(memory, 0).resident_bytes, 4 * PAGE);
}

/* For 30 s, site 1 fills 10 pages a tick, site 2 passes through 50, and older pages go. */
static struct memory_rig *run(int64_t older_pages_per_tick)
{
	const int64_t older = 40000, passing = 10000;
	struct memory_rig *memory = memory_rig_new();

	set(memory, older, 4000, true);
	for (int64_t i = 0; i < 300; i++) {
		touch(memory, 10 * i, 10, 1);
		set(memory, passing + 50 * (i - 1), 50, false);
		touch(memory, passing + 50 * i, 50, 2);
		set(memory, older + older_pages_per_tick * i, older_pages_per_tick, false);
		tick(memory);
	}
	return memory;
}

Test(touched_pages, what_fills_is_growing_and_what_passes_is_not)
{
	AUTO(memory_rig_free) struct memory_rig *memory = run(0);
	expect_rate(row(memory, 1), 10);
	cr_expect_eq(row(memory, 2).trend.verdict, VERDICT_STEADY);
}

Test(touched_pages, a_stack_grows_no_faster_than_its_process)
{
	AUTO(memory_rig_free) struct memory_rig *memory = run(7);
	expect_rate(row(memory, 1), 3);
}

Test(touched_pages, pages_that_take_the_place_of_older_ones_are_no_growth)
{
	AUTO(memory_rig_free) struct memory_rig *memory = run(10);
	cr_expect_eq(row(memory, 1).trend.verdict, VERDICT_REPLACING);
}

Test(touched_pages, missed_touches_leave_no_verdict)
{
	AUTO(memory_rig_free) struct memory_rig *memory = run(0);
	rig_send(memory->rig, (struct event){ .kind = EVENT_TOUCHES_MISSED });
	cr_expect_eq(row(memory, 1).trend.verdict, VERDICT_UNKNOWN);
	cr_expect_eq(row(memory, 2).trend.verdict, VERDICT_UNKNOWN);
}
