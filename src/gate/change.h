/* gate/change.h: what installing and removing gates share. */
#pragma once
#include "base/span.h"
#include "gate/existing.h"
#include "ptrace/remote_calls.h"

struct gates {
	struct process *process;
	uint32_t pid;
	int memory;
	struct gate_settings settings;
	uint64_t tables;				      /* 0 until they are this run's */
	GPtrArray *installed;				      /* struct gate */
	void (*on_tables)(void *context, struct span tables); /* or NULL */
	void *context;
	uint64_t pause_ns;
	bool is_short_of_memory; /* so a pace must keep to the small table of spilled blocks */
};

/* One try at installing or removing gates: a look at the process, and perhaps a pause of it.
 * Whatever needs no pause is done before it. */
struct gate_change {
	struct gates *gates;
	GArray *maps; /* struct map_entry */
	struct existing_gates existing;
	GArray *caves;
	uint32_t newest_pid; /* for sharers_check */

	uint64_t held_since_ns;
	bool is_real_time;
	struct hold *hold;
	GArray *pcs; /* its resume_points, once they are needed */
	struct remote_caller *caller;
};

struct gate_change *change_begin(struct gates *gates);
void change_end(struct gate_change *change);
DEFINE_AUTO(struct gate_change, change_end)

int change_hold(struct gate_change *change, struct error *err);
int change_prepare_calls(struct gate_change *change, struct error *err); /* sets `caller` */

/* Fails if another run is using the gates that the process has. */
int change_check_owner(const struct gate_change *change, struct error *err);

/* Fails with -EAGAIN at a moment when the pointers of this wrapping, which may be NULL, or of one
 * that was found, must not be changed. The process is held. */
int change_check_copying(struct gate_change *change, const struct gate_wrapping *wrapping,
			 struct error *err);
bool change_undo_patches(struct gate_change *change); /* of every gate that was found */

struct remote_script script_to_empty(uint64_t tables);
