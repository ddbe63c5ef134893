#include "service/alarm.h"

#include <glib.h>

#define PROGRESS_TO_CHANGE 18
#define MOST_DOUBLINGS 6

bool alarm_advance(struct alarm *alarm, enum evidence evidence, unsigned intervals)
{
	static const unsigned progress_per_interval[] = {
		[EVIDENCE_FOR] = PROGRESS_TO_CHANGE / 3,
		[EVIDENCE_WEAKLY_FOR] = PROGRESS_TO_CHANGE / 6,
		[EVIDENCE_NONE] = PROGRESS_TO_CHANGE / 18,
		[EVIDENCE_AGAINST] = PROGRESS_TO_CHANGE / 6,
	};

	if (alarm->is_raised == (evidence <= EVIDENCE_WEAKLY_FOR)) {
		alarm->progress = 0;
		return false;
	}
	alarm->progress += intervals * progress_per_interval[evidence];
	if (alarm->progress >> MIN(alarm->withdrawals, MOST_DOUBLINGS) < PROGRESS_TO_CHANGE)
		return false;
	alarm->withdrawals += alarm->is_raised;
	alarm->is_raised = !alarm->is_raised;
	alarm->progress = 0;
	return true;
}
