/* gate/existing.h: the gates that a process has already, whoever put them there. */
#pragma once
#include "gate/layout.h"
#include "proc/process.h"

struct existing_gate {
	uint64_t address;
	int fd; /* of its file */
	GBytes *bytes;
	uint64_t tables;
	GArray *patches;	       /* struct gate_patch */
	struct gate_wrapping wrapping; /* zeros if there is none */
};

struct existing_gates {
	GPtrArray *gates; /* struct existing_gate; the caller releases it */
	uint64_t tables;  /* or 0 if there is no gate */
	uint32_t session; /* of the run that is using them, or 0 */
};

struct existing_gates existing_gates_find(struct process *process, int memory, const GArray *maps);

/* Shows a session as running for as long as this descriptor of a gate's file is open. */
bool gate_claim(int fd, uint32_t session);
