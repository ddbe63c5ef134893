/* report/text/summary.h: the lines that head a process's report. All are styled, and the caller's
 * to free. Their parts are set apart by two spaces or more, which is where they wrap. */
#pragma once
#include "snapshot/snapshot.h"

char *summary_name(const struct process_snapshot *process);	/* "svc (12552)"; not styled */
char *summary_state(const struct process_snapshot *process);	/* "running", "exit 3", "SIGSEGV" */
char *summary_ending(const struct process_snapshot *process);	/* NULL while it is watched */
char *summary_coverage(const struct process_snapshot *process); /* NULL if every block counts */
char *summary_warning(const char *who, const char *warning);	/* `who` is " for 12", or "" */
char *summary_heap(const struct process_snapshot *process);
char *summary_of_all(const struct snapshot *snapshot); /* for any number of processes but one */

/* Who, how, how long and at what cost. It says less of the cost where that saves a line. */
char *summary_header(const struct process_snapshot *process, int width);
/* NULL if it was not measured, or the process runs too little for it to matter. */
char *summary_slowdown(const struct process_snapshot *process);
bool summary_cost_is_high(const struct process_snapshot *process);

/* What private mappings add to anonymous memory: their resident part, or where that was not
 * measured, their size. */
int64_t anonymous_mapped_bytes(const struct process_snapshot *process);

/* The change in anonymous memory that tracked blocks and mappings do not account for. NOT_MEASURED
 * after an exit, as the program freed blocks after its memory was last read. */
int64_t unexplained_bytes(const struct process_snapshot *process);
