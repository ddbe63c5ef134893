#include "service/alarm.h"

#include <criterion/criterion.h>

static unsigned intervals_to_change(struct alarm *alarm, enum evidence evidence)
{
	unsigned count = 1;

	while (!alarm_advance(alarm, evidence, 1) && count < 10000)
		count++;
	return count;
}

Test(alarm, waits_longer_on_weaker_evidence_and_after_each_withdrawal)
{
	struct alarm alarm = { 0 };

	cr_expect_eq(intervals_to_change(&alarm, EVIDENCE_FOR), 3);
	cr_expect(alarm.is_raised);
	cr_expect_eq(intervals_to_change(&alarm, EVIDENCE_AGAINST), 6);
	cr_expect_not(alarm.is_raised);
	cr_expect_eq(intervals_to_change(&alarm, EVIDENCE_WEAKLY_FOR), 2 * 6);
	cr_expect_eq(intervals_to_change(&alarm, EVIDENCE_NONE), 2 * 18);
	cr_expect_eq(intervals_to_change(&alarm, EVIDENCE_FOR), 4 * 3);
}

Test(alarm, a_verdict_that_wavers_is_announced_only_a_few_times)
{
	for (unsigned period = 1; period <= 30; period++) {
		struct alarm alarm = { 0 };
		unsigned changes = 0;

		for (unsigned time = 0; time < 10000; time++)
			changes += alarm_advance(
				&alarm, time / period % 2 ? EVIDENCE_AGAINST : EVIDENCE_FOR, 1);
		cr_expect_leq(changes, period < 3 ? 0 : 7, "%u changes at a period of %u", changes,
			      period);
	}
}
