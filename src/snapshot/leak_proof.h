/* snapshot/leak_proof.h: whether scans that found no more than a limit prove that no more leaked.
 * Each function gives NULL, or else the cause and the remedy, for the caller to free. */
#pragma once
#include "snapshot/snapshot.h"

/* For a process whose scan, if it has one, neither failed nor was degraded. */
char *leak_proof_gap_in(const struct process_snapshot *process, uint64_t limit_bytes);

/* For all the processes together, of which at least one was scanned. */
char *leak_proof_gap(const struct snapshot *snapshot, uint64_t limit_bytes);
