/* profile/kind_history.h: the counts by kind that a profile keeps of its looks. */
#pragma once
#include "profile/kind_count.h"

#define MOST_KEPT_LOOKS 24

struct kind_history {
	GPtrArray *counts;   /* struct kind_count, oldest first; each is of the same processes */
	GHashTable *pending; /* by pid: counts that wait for those of the other processes */
	uint64_t pids_hash;
	uint64_t charged_bytes;
	struct allowance *allowance;
};

void kind_history_init(struct kind_history *history, struct allowance *allowance);
void kind_history_destroy(struct kind_history *history);

/* Takes ownership of a finished count. `running` has a uint32_t for each process of the profile. */
void kind_history_add(struct kind_history *history, uint32_t pid, struct kind_count *count,
		      const GArray *running);

/* How long after a look the next is of most use to verdicts, this far into a run. It is uneven, so
 * that looks do not keep step with a period of the program's. */
uint64_t look_gap_within_ns(uint64_t elapsed_ns, uint64_t longest_ns);
