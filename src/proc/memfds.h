/* proc/memfds.h: memory that a process holds by a descriptor alone, and that is in no RSS. */
#pragma once
#include "proc/process.h"

/* The bytes in the memfds that it has open and has mapped no part of, among its first 16,384
 * descriptors. False, with nothing written, if those cannot be read. */
bool memfds_unmapped_bytes(struct process *process, uint64_t *out);
