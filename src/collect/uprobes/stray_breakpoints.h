/* collect/uprobes/stray_breakpoints.h: takes out the breakpoints that a process has copied with its
 * code. Each is given the file's byte, which the process would have read had nobody probed it. */
#pragma once
#include "collect/uprobes/probed_code.h"

/* At the probes' own addresses. False if one is left, in memory that cannot be written. */
bool stray_breakpoints_mend_in_place(const struct probed_code *code, int memory);

/* Anywhere else in resident memory: in a copy of the whole code, or of a function's first
 * instructions. The smallest mappings come first, and the search ends after `max_bytes`. */
void stray_breakpoints_mend_copies(const struct probed_code *code, struct process *process,
				   int memory, uint64_t max_bytes);
