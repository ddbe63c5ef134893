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
	struct growth growth = { 0 };

	for (int now = 1; now < READINGS; now++) {
		bytes[now] = bytes[now - 1] + g_rand_int_range(random, -100, 104);
		uint64_t rise = growth_add(&growth, WINDOW, now, bytes[now]);
		cr_assert_leq(rise, rise_within(bytes, now, WINDOW));
		cr_assert_geq(rise, rise_within(bytes, now, WINDOW - WINDOW / GROWTH_SLICES));
	}
}
