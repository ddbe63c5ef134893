/* capture/checksum.h: SQLite notices damage to its structure, but not to a figure or a name.
 * Private to this folder. */
#pragma once
#include "capture/tables.h"

struct checksums {
	uint64_t sums[CHECKSUMS]; /* by enum covering_sum */
};

static inline void checksums_add(struct checksums *all, struct checksums more)
{
	for (int i = 0; i < CHECKSUMS; i++)
		all->sums[i] += more.sums[i];
}

/* Of all that a capture holds about the process. It is part of the format. NULL and 0 count for
 * nothing, so a column or table that is added later leaves older captures' checksums right. */
struct checksums checksum_process(const struct process_snapshot *process);
