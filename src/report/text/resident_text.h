/* report/text/resident_text.h: the account of resident memory in words. */
#pragma once
#include "snapshot/figure_table.h"
#include "snapshot/look.h"

/* Goes with any sum of the resident memory of several processes. */
#define SHARED_PAGES_CAVEAT "shared pages count once for each process"

/* A part is an index in resident_figures. */
#define RESIDENT_PART(member) (offsetof(struct resident, member##_bytes) / sizeof(int64_t))

static inline int64_t resident_bytes(const struct look *look, size_t part)
{
	return figure_get(&resident_figures[part], &look->resident);
}

GArray *rank_resident_parts(const struct look *look); /* struct rank, the largest first */

/* "Resident", or for a core, "Dumped". */
const char *resident_label(const struct look *look);

/* The rest give styled text for the caller to free. */

char *resident_total(const struct process_snapshot *process); /* the next, without the parts */

/* All of the memory, its trend, and as many of a look's large parts as fit in `width`. NULL if the
 * process has neither a look nor a reading. */
char *resident_line(const struct process_snapshot *process, int width);

/* What else the cgroup is charged for; NULL unless that is much, and bears on the process.
 * It needs a look. */
char *resident_cgroup_gap(const struct process_snapshot *process);
