/* service/growth_alarms.h: the journal's `growing` entries on one process, and their withdrawal. */
#pragma once
#include "snapshot/snapshot.h"

struct growth_alarms;

struct growth_alarms *growth_alarms_new(void);
void growth_alarms_free(struct growth_alarms *alarms); /* accepts NULL */

/* For each snapshot of one profile or series of looks, which stands for so many intervals. */
void growth_alarms_advance(struct growth_alarms *alarms, const char *watch,
			   const struct process_snapshot *process, unsigned intervals);
