/* gate/change.h: what gates.c and install.c share. */
#pragma once
#include "gate/existing.h"
#include "gate/gates.h"
#include "gate/remote.h"

struct gates {
	struct process *process;
	uint32_t pid;
	int memory;
	struct gate_settings settings;
	uint64_t tables;      /* 0 until they are this run's */
	GPtrArray *installed; /* struct gate */
	uint64_t pause_ns;
};

/* One look at the process, and perhaps one pause of it. Whatever can be done before the pause is.
 */
struct visit {
	struct gates *gates;
	struct room room;
	struct survey_of_gates survey;
	GArray *caves;
	uint32_t newest_pid; /* for sharers_check */

	uint64_t held_since_ns;
	bool hurries; /* at real-time priority */
	struct hold *hold;
	GArray *resume_points;
	struct remote *remote;
};

struct visit *visit_begin(struct gates *gates);
void visit_end(struct visit *visit);
DEFINE_AUTO(struct visit, visit_end)

int visit_hold(struct visit *visit, struct error *err);
int visit_prepare_calls(struct visit *visit, struct error *err); /* sets `remote` */

/* Fails if another run is using the gates that the process has. */
int visit_check_owner(const struct visit *visit, struct error *err);
bool visit_undo_patches(const struct visit *visit); /* of every gate that was found */

struct remote_script script_to_empty(uint64_t tables);
