#include "service/growth.h"

#include <criterion/criterion.h>
#include <glib.h>

#define WINDOW 1600
#define READINGS 3000

static uint64_t rise_within(const uint64_t *bytes, int now, int window)
{
	uint64_t lowest = bytes[now];
	for (int time = MAX(now - window, 1); time < now; time++)
		lowest = MIN(lowest, bytes[time]);
	return bytes[now] - lowest;
}

Test(growth, is_never_overstated_and_misses_at_most_one_slice)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	uint64_t bytes[READINGS] = { 1 << 20 };
	struct recent_lows growth = { 0 };

	for (int now = 1; now < READINGS; now++) {
		bytes[now] = bytes[now - 1] + g_rand_int_range(random, -100, 104);
		uint64_t rise = recent_lows_add(&growth, WINDOW, now, bytes[now]);
		cr_assert_leq(rise, rise_within(bytes, now, WINDOW));
		cr_assert_geq(rise, rise_within(bytes, now, WINDOW - WINDOW / GROWTH_SLICES));
	}
}

#define RULE 50

static bool is_excused(struct rise *rise, uint64_t time, uint64_t anon_bytes, uint64_t free_bytes)
{
	rise_add_reading(rise, WINDOW, time, anon_bytes);
	cr_assert_geq(rise->bytes, RULE);
	return rise_excuse(rise, rise_add_look(rise, WINDOW, time, anon_bytes, free_bytes), RULE);
}

Test(rise, free_memory_is_excused_until_what_is_in_use_adds_up_to_the_rule)
{
	struct rise rise = { 0 };
	rise_add_look(&rise, WINDOW, 1, 1000, 0);

	cr_expect(is_excused(&rise, 10, 1200, 170));
	rise_add_reading(&rise, WINDOW, 20, 1207);
	cr_expect_eq(rise.bytes, 7);
	cr_expect_not(is_excused(&rise, 30, 1400, 340));
}

Test(rise, free_memory_that_was_there_before_excuses_nothing)
{
	struct rise looked = { 0 }, unlooked = { 0 };
	rise_add_look(&looked, WINDOW, 1, 1000, 500);
	rise_add_reading(&unlooked, WINDOW, 1, 1000);

	cr_expect_not(is_excused(&looked, 10, 1060, 500));
	cr_expect_not(is_excused(&unlooked, 10, 1060, 500));
}

Test(rise, a_look_in_the_middle_of_a_leak_hides_none_of_it)
{
	struct rise rise = { 0 };
	rise_add_reading(&rise, WINDOW, 1, 1000);
	rise_add_look(&rise, WINDOW, 200, 1045, 500);

	cr_expect_not(is_excused(&rise, 400, 1055, 500));
}

Test(rise, with_no_earlier_look_no_more_can_have_risen_than_is_in_use)
{
	struct rise rise = { 0 };
	rise_add_reading(&rise, WINDOW, 1, 10);

	cr_expect(is_excused(&rise, 10, 210, 195));
}
