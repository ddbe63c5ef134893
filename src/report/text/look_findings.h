/* report/text/look_findings.h: what a look says about a process's memory, as styled sentences.
 * Each function needs a process that has a look. */
#pragma once
#include "snapshot/look.h"

#define MAX_TYPES_NAMED 3

/* Adds a sentence or two for each large part of memory, the largest first: for the heap what holds
 * it and what is unreachable, and for free memory the remedies. */
void look_findings_add(GPtrArray *sentences, const struct process_snapshot *process);

/* The types and holders that are growing or, unless it needs a verdict, that have grown: as many as
 * fit in `width`, and at least one. NULL if there are none. */
char *look_finding_growth(const struct process_snapshot *process, bool needs_verdict, int width);

/* For when none does: that nothing grows, or what else does, or why that cannot be said. */
char *look_finding_no_growth(const struct process_snapshot *process);
