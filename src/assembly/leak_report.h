/* assembly/leak_report.h: names and adds up the outcomes of scans. For whoever takes snapshots. */
#pragma once
#include "assembly/leak_outcome.h"

/* `outcomes` has struct leak_outcome, and `process` has its frames named. */
void leak_report_add(const GPtrArray *outcomes, const GPtrArray *suppressions,
		     struct process_snapshot *process);
