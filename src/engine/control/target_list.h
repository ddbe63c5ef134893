/* engine/control/target_list.h: the processes that are being watched, and how they come and go.
 * Only the control thread calls it. */
#pragma once
#include "engine/control/target.h"

struct roster {
	struct engine *engine;
	GPtrArray *targets;
	GPtrArray *entries; /* all that are not forgotten, in order */
	uint32_t next_slot;
	uint64_t missed_syscalls;
};

void roster_init(struct roster *roster, struct engine *engine);
void roster_clear(struct roster *roster); /* it must have no targets left */

struct target *roster_find_pid(const struct roster *roster, uint32_t pid);
struct target *roster_find_image(const struct roster *roster, const struct image *image);

enum arrival {
	ARRIVAL_NAMED,	    /* by the user: it has to have an allocator */
	ARRIVAL_DESCENDANT, /* it may be in the middle of an exec, and have none yet */
};

int roster_add(struct roster *roster, uint32_t pid, enum arrival arrival, struct error *err,
	       struct target **out);
void roster_announce(const struct target *target);

/* Catches up with the execs that the drain has seen. */
void roster_follow_execs(struct roster *roster, struct target *target);

/* `reason` applies to a process that is still running. */
void roster_remove(struct roster *roster, struct target *target, enum end_reason reason);
void roster_remove_all(struct roster *roster);

/* Sends the profiles what they cannot learn from the ring. */
enum readings {
	READ_LOSSES = 0, /* always */
	READ_MEMORY = 1,
	READ_THREADS = 2,
};
void roster_post_readings(struct roster *roster, unsigned readings);
void roster_post_memory(const struct target *target);
