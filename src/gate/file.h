/* gate/file.h: the memfd that holds a gate's code. The target makes it, and could put any file
 * that it can read in its place, so nothing is opened before it is known to be one. */
#pragma once
#include "proc/process.h"
#include "ptrace/script.h"

#define GATE_NAME SCRIPT_NAME /* a script passes its own name to memfd_create */

/* Opens what is mapped at the address: a new and empty file for writing, or an old one for reading.
 * Returns a descriptor or a negative errno, which is -EMEDIUMTYPE if that is not a gate's memfd. */
int gate_file_open(struct process *process, uint64_t address, bool is_new);
