/* snapshot/unjudged.h: memory that looks like the heap of an allocator that is not probed. */
#pragma once
#include "snapshot/snapshot.h"

/* 0 unless such memory outweighs the heap that was seen. Thread stacks, the heaps of runtimes that
 * collect their garbage, and what a named function maps for some other use do not count. Nor do the
 * mappings that a filter hides. */
int64_t process_unjudged_bytes(const struct process_snapshot *process);
