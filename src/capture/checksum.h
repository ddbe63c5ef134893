/* capture/checksum.h: SQLite notices damage to its structure, but not to a figure or a name.
 * Private to this folder. */
#pragma once
#include "snapshot/snapshot.h"

/* Of all that a capture holds about the process. It is part of the format. NULL and 0 count for
 * nothing, so a column or table that is added later leaves older captures' checksums right. */
uint64_t checksum_process(const struct process_snapshot *process);
