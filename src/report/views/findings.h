/* report/views/findings.h: what the figures say about why a process grows, as styled sentences.
 * They speak of the listing's process, and give a stack's number if the listing has one for it. */
#pragma once
#include "report/views/suspects.h"

/* Adds any of: leaks, the cgroup's limit, what held a peak that is over, the gap between heap and
 * memory, fragmentation, and what a look found. */
void findings_add(GPtrArray *sentences, const struct listing *listing);

/* Adds all that a report says about the listing's process before its rows. */
void findings_add_summary(GPtrArray *lines, const struct listing *listing, int width);
