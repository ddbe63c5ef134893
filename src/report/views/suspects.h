/* report/views/suspects.h: what grows in the listing's process, and styled sentences about it. */
#pragma once
#include "report/views/listing.h"

#define MAX_SUSPECTS_NAMED 3
#define NOTABLE_SHARE_OF_PEAK 0.05

struct suspect {
	uint32_t node;
	enum stack_end end;
	int64_t bytes_per_hour;
	bool is_mapping;
	bool is_freed; /* as the program ended */
};

/* Whether the program exited with at most half of what the stack, or the process, held at the peak.
 * Verdicts leave out that cleaning up, so a stack can be growing and hold nothing. */
bool was_given_back(const struct process_snapshot *process, const struct usage *usage);

/* struct suspect: the stacks and mappings that are growing, the fastest first. After an exit,
 * those that were freed count only if they were a notable part of the peak. */
GArray *suspects_find(const struct process_snapshot *process);

/* Its function, after its number if the listing has a row for it. */
char *suspect_name(const struct listing *listing, const struct suspect *suspect);

/* What grows; or that nothing does, or why that cannot be said. It names as many as fit in
 * `width`, and at least one. */
char *finding_growth(const struct listing *listing, int width);

/* False for a single look, of which finding_growth can only say that it cannot tell. */
bool findings_have_growth(const struct process_snapshot *process);

/* Adds all that a report says about the growth of a process that has calls. */
void findings_add_growth(GPtrArray *lines, const struct listing *listing, int width);
