/* snapshot/snapshot_size.h: about how much memory a snapshot takes, without its name pool. */
#pragma once
#include "snapshot/snapshot.h"

uint64_t process_snapshot_bytes(const struct process_snapshot *process);

/* It counts towards each snapshot that has it, since each may have its own. */
uint64_t look_bytes(const struct look *look);
