/* report/text/look_growth.h: what grows in a process that has a look, as a styled sentence. */
#pragma once
#include "snapshot/look.h"

/* The types and holders that are growing or, unless it needs a verdict, that have grown: as many as
 * fit in `width`, and at least one. NULL if there are none. A comparison has no verdicts to ask
 * for. */
char *look_finding_growth(const struct process_snapshot *process, bool needs_verdict, int width);

/* For when none does: that nothing grows, or what else does, or why that cannot be said. */
char *look_finding_no_growth(const struct process_snapshot *process);
