/* service/alarm.h: when a verdict has held for long enough to be announced, or been gone for long
 * enough to be withdrawn. Each withdrawal doubles both waits, so one that wavers soon falls silent.
 * Time is in the service's intervals. */
#pragma once
#include <stdbool.h>

/* Zero it to start. */
struct alarm {
	bool is_raised;
	unsigned withdrawals;
	unsigned progress; /* towards the next change */
};

enum evidence {
	EVIDENCE_FOR,
	EVIDENCE_WEAKLY_FOR, /* takes twice as long to raise it */
	EVIDENCE_NONE,	     /* takes three times as long as the next to withdraw it */
	EVIDENCE_AGAINST,
};

/* Whether is_raised has changed. */
bool alarm_advance(struct alarm *alarm, enum evidence evidence, unsigned intervals);
