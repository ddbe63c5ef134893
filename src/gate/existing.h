/* gate/existing.h: the gates that a process has already, whoever put them there. */
#pragma once
#include "gate/layout.h"
#include "gate/room.h"

struct found_gate {
	uint64_t address;
	int fd; /* of its file */
	GBytes *bytes;
	struct gate_header header;
	GArray *patches; /* struct gate_patch */
};

struct survey_of_gates {
	GPtrArray *gates; /* struct found_gate */
	uint64_t tables;  /* or 0 if there is no gate */
	uint32_t session; /* of the run that is using them, or 0 */
};

void gate_survey(struct process *process, int memory, const struct room *room,
		 struct survey_of_gates *out);
void gate_survey_clear(struct survey_of_gates *survey);

/* Shows a session as running for as long as this descriptor of a gate's file is open. */
bool gate_claim(int fd, uint32_t session);
