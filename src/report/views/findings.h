/* report/views/findings.h: what a report says about a process beside its answer, and the two
 * together. A stack gets its number if the listing has a row for it. */
#pragma once
#include "report/views/answer_text.h"

/* Adds any of these as styled sentences: leaks, the cgroup's limit, what held a peak that is over,
 * the gap between heap and memory, fragmentation, and what a look found, with what malloc_trim
 * would return. The listing may be NULL. */
void findings_add(GPtrArray *sentences, const struct answer *answer, const struct listing *listing);

/* Adds the process's header and warnings, and then the whole answer. */
void findings_add_opening(GPtrArray *lines, const struct answer *answer,
			  const struct listing *listing, int width);

/* Adds the totals of its stacks, if it has any calls. */
void findings_add_totals(GPtrArray *lines, const struct process_snapshot *process, int width);

/* Adds both: all that a report says about the listing's process before its rows. */
void findings_add_summary(GPtrArray *lines, const struct listing *listing, int width);
