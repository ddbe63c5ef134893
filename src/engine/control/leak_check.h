/* engine/control/leak_check.h: stops a target and scans it for leaks. For the control thread. */
#pragma once
#include "engine/control/target_list.h"

/* The outcome, good or bad, goes to the target's image. The stop's look is left to the looker. */
void leak_check_run(struct target_list *list, struct target *target, bool is_last);

/* The outcomes of a profile's images, with a failure for each that ended without the scan that
 * was asked for, and a doubt for each of a launch whose children had none. NULL if none. */
GPtrArray *leak_check_outcomes(const GPtrArray *images, const struct engine_options *options);
