/* snapshot/figure_warnings.h: the warnings that follow from a process's figures alone. */
#pragma once
#include "snapshot/snapshot.h"

/* Call it once, last, before the snapshot is handed out. */
void figure_warnings_add(struct process_snapshot *process);

/* A difference takes over the whole run's warnings. This works out again, from its own figures,
 * those that quote a change. */
void figure_warnings_restate(struct process_snapshot *change);
