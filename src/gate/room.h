/* gate/room.h: unused places in a process: addresses for a gate, and bytes for a script. */
#pragma once
#include "proc/process.h"

#define CAVE_BYTES 320

struct room {
	GArray *maps; /* struct map_entry */
	uint64_t stack_start, vdso_start;
};

void room_read(struct process *process, struct room *out);
void room_clear(struct room *room);

/* Free addresses for a gate, as uint64_t, the nearest to `near` first. None is in the way of the
 * stack's or the heap's growth. */
GArray *room_for_gate(const struct room *room, uint64_t near);
void room_take(struct room *room, uint64_t address); /* for a gate */

/* What is left of the last page of a file's code. It is executable, and nothing uses it. */
struct cave {
	uint64_t address;
	uint8_t original[CAVE_BYTES]; /* the file's bytes */
};

/* A few struct cave, the best first. */
GArray *room_for_script(const struct room *room, struct process *process, int memory);
