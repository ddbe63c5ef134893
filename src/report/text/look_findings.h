/* report/text/look_findings.h: what a look says about a process's memory, as styled sentences.
 * Each function needs a process that has a look. */
#pragma once
#include "snapshot/look.h"

#define MAX_TYPES_NAMED 3
#define FINDING_NAME_WIDTH 40
#define MINOR_SHARE 0.05 /* too little to be named */

/* Adds a sentence or two for each large part of memory, the largest first: for the heap what holds
 * it and what is unreachable, and for free memory the remedies. */
void look_findings_add(GPtrArray *sentences, const struct process_snapshot *process);
