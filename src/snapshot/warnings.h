/* snapshot/warnings.h: says in words where a snapshot's figures fall short. */
#pragma once
#include "snapshot/snapshot.h"

/* Appends to process->warnings. Call it once, last, before the snapshot is handed out. */
void warnings_add(struct process_snapshot *process);

/* Puts a difference's own margin in the place of the one that it took over from the whole run. */
void warnings_restate_margin(struct process_snapshot *change);
