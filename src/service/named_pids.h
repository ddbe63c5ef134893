/* service/named_pids.h: the `pid =` lines of a watch. A pid comes round again, so a line means only
 * the process that had its pid when the line was written. */
#pragma once
#include <glib.h>

#include "proc/proc_stat.h"

#define MOST_PID 4194304 /* the kernel's PID_MAX_LIMIT */

struct named_pid {
	uint32_t pid;
	uint64_t by_ticks; /* since boot: its process had started by then */
};

/* `pids` is always an array of those. */

/* Dates each line by the file's last change. */
void named_pids_date(GArray *pids, const char *path);

/* A line that was in force keeps its date, since the file may have been saved for another line. */
void named_pids_inherit(GArray *pids, const GArray *earlier);

bool named_pids_equal(const GArray *a, const GArray *b);
bool named_pids_have(const GArray *pids, struct identity identity);

/* Why the line matches no process, or NULL if it has one. */
char *named_pid_explain(const struct named_pid *named);
