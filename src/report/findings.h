/* report/findings.h: what the figures say about why a process grows, as styled sentences.
 * They speak of the listing's process, and give a stack's number if the listing has one for it. */
#pragma once
#include "report/listing.h"

#define MAX_SUSPECTS_NAMED 3

struct suspect {
	bool is_mapping;
	uint32_t node;
	enum stack_end end;
	int64_t bytes_per_hour;
};

/* struct suspect: the stacks and mappings that are growing, the fastest first. */
GArray *suspects_find(const struct process_snapshot *process);

/* What grows; or that nothing does, or why that cannot be said. It names as many as fit in
 * `width`, and at least one. */
char *finding_growth(const struct listing *listing, int width);

/* Adds any of: the gap between heap and memory, fragmentation, and the cgroup's limit. */
void findings_add(GPtrArray *sentences, const struct listing *listing);

/* The part of the run that verdicts cover, or NULL if there are none yet. */
char *finding_window(const struct process_snapshot *process);
