/* snapshot/snapshot_size.h: about how much memory a snapshot takes, without its name pool. */
#pragma once
#include "snapshot/snapshot.h"

uint64_t process_snapshot_bytes(const struct process_snapshot *process);
