#include "snapshot/cost.h"

#include <criterion/criterion.h>
#include <math.h>

#include "base/clock.h"

/* Half a second, of which these are milliseconds. */
static struct cost window(double probe_ms, uint64_t cpu_ms)
{
	return (struct cost){ probe_ms * NS_PER_MS, cpu_ms * NS_PER_MS, 500 * NS_PER_MS };
}

/* How many such windows it takes, or 0 for never. */
static int windows_until_over(struct cost cost, double budget)
{
	unsigned streak = 0;

	for (int count = 1; count <= 100; count++) {
		if (cost_stays_above(cost, budget, &streak))
			return count;
	}
	return 0;
}

Test(cost, is_a_slowdown_and_a_share_of_a_core)
{
	cr_expect_float_eq(cost_slowdown(window(100, 500)), 0.25, 1e-9);
	cr_expect_float_eq(cost_cores(window(100, 500)), 0.2, 1e-9);
	cr_expect_float_eq(cost_cores(window(1500, 2000)), 3, 1e-9);
	cr_expect(isnan(cost_slowdown(window(0, 0))));
	cr_expect(isnan(cost_cores((struct cost){ 0 })));
}

Test(cost, is_never_more_than_the_process_ran)
{
	cr_expect_float_eq(cost_cores(window(50, 10)), 0.02, 1e-9);
}

Test(cost, a_process_that_mostly_computes_is_within_its_budget)
{
	cr_expect_eq(windows_until_over(window(45, 500), 0.10), 0);
	cr_expect_eq(windows_until_over(window(46, 500), 0.10), 3);
}

Test(cost, under_a_twentieth_of_a_core_is_within_any_budget)
{
	cr_expect_eq(windows_until_over(window(24, 25), 0.0001), 0);
	cr_expect_eq(windows_until_over(window(26, 27), COST_DEFAULT_BUDGET), 3);
}

Test(cost, no_budget_is_never_exceeded)
{
	cr_expect_eq(windows_until_over(window(490, 500), 0), 0);
}

Test(cost, bursts_do_not_add_up)
{
	unsigned streak = 0;

	for (int i = 0; i < 30; i++)
		cr_expect_not(cost_stays_above(window(i % 3 ? 400 : 5, 500), 1, &streak));
}
