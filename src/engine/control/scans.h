/* engine/control/scans.h: a target's scan for leaks, which takes the place of a look. */
#pragma once
#include "engine/control/leak_check.h"

static inline void scan_target(struct target_list *list, struct target *target, bool is_last)
{
	look_schedule_before_scan(list->looks);
	leak_check_run(list, target, is_last);
	look_schedule_after_scan(list->looks, target);
}
