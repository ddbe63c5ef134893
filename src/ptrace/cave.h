/* ptrace/cave.h: what is left of the last page of a file's code. It is executable, and nothing uses
 * it, so a script can run there. */
#pragma once
#include "proc/process.h"

#define CAVE_BYTES 320

struct cave {
	uint64_t address;
	uint8_t original[CAVE_BYTES]; /* the file's bytes */
};

/* A few struct cave, the best first. This opens the process's files, so call it before a hold. */
GArray *caves_find(struct process *process, int memory, const GArray *maps);
