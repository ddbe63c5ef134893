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
struct gate_change {
	struct gates *gates;
	struct room room;
	struct existing_gates existing;
	GArray *caves;
	uint32_t newest_pid; /* for sharers_check */

	uint64_t held_since_ns;
	bool is_real_time; /* at real-time priority */
	struct hold *hold;
	GArray *resume_points;
	struct remote *remote;
};

struct gate_change *change_begin(struct gates *gates);
void change_end(struct gate_change *change);
DEFINE_AUTO(struct gate_change, change_end)

int change_hold(struct gate_change *change, struct error *err);
int change_prepare_calls(struct gate_change *change, struct error *err); /* sets `remote` */

/* Fails if another run is using the gates that the process has. */
int change_check_owner(const struct gate_change *change, struct error *err);
bool change_undo_patches(const struct gate_change *change); /* of every gate that was found */

struct remote_script script_to_empty(uint64_t tables);
