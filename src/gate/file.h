/* gate/file.h: the memfd that holds a gate's code. The target makes it, and could put any file
 * that it can read in its place, so nothing is opened before it is known to be one. */
#pragma once
#include "proc/process.h"

/* Each opens what is mapped at the address, and returns a descriptor or a negative errno, which is
 * -EMEDIUMTYPE if that is not a gate's memfd. */
int gate_file_open_new(struct process *process, uint64_t address); /* empty, for writing */
int gate_file_open_old(struct process *process, uint64_t address); /* for reading */
