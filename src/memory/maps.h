/* memory/maps.h: what a process has mapped right now. */
#pragma once
#include "proc/maps_parser.h"
#include "proc/process.h"

/* struct map_entry, in address order. Empty if the process is gone. */
GArray *maps_read(struct process *process);

/* Opens the very file that is mapped over exactly this range, even if it has been deleted.
 * Returns a descriptor or a negative errno. */
int maps_open_file(struct process *process, uint64_t start, uint64_t end);
