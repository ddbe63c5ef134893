/* look/look_snapshot.h: the snapshot of a process of which there is only a look. */
#pragma once
#include "proc/process.h"
#include "snapshot/look.h"

/* Each says only who it is. */
struct process_snapshot *look_snapshot_of(struct process *process);
struct core_file;
struct process_snapshot *look_snapshot_of_core(const struct core_file *core);

/* Takes ownership of the look, which has its time and growth. */
void look_snapshot_fill(struct process_snapshot *process, struct look *look);

/* One process that stands for all of the snapshot's, of which there is at least one. */
struct snapshot *look_snapshot_merge(const struct snapshot *snapshot);
