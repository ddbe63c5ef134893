/* engine/control/target_list.h: the processes that are being watched, and how they come and go. */
#pragma once
#include "engine/control/look_schedule.h"
#include "engine/control/readings.h"

struct target_list {
	const struct control_parts *parts;
	struct image_table images;
	GPtrArray *targets;
	GPtrArray *profiles; /* those not forgotten, in order; each has its struct image_facts */
	struct look_schedule *looks;
	uint32_t next_slot;
	bool has_ended; /* by target_list_end */
};

void target_list_init(struct target_list *list, const struct control_parts *parts);
void target_list_clear(struct target_list *list); /* it must have no targets left */

struct target *target_list_find_pid(const struct target_list *list, uint32_t pid);
struct target *target_list_find_image(const struct target_list *list,
				      const struct image_facts *image);

/* Appends to `targets`. One that the user named has to have an allocator; a descendant may be in
 * the middle of an exec, and have none yet. */
int target_list_add(struct target_list *list, uint32_t pid, bool is_named, struct error *err);

/* The one that was just added. It may have ended already, and then its pid does not find it. */
static inline struct target *target_list_newest(const struct target_list *list)
{
	return list->targets->pdata[list->targets->len - 1];
}

void target_list_announce(const struct target *target);

/* Catches up with the execs that the drain has seen. */
void target_list_follow_execs(struct target_list *list, struct target *target);

/* `reason` applies to a process that is still running. */
void target_list_remove(struct target_list *list, struct target *target, enum end_reason reason);
void target_list_end(struct target_list *list); /* removes them all */

/* For an image that has ended, and is all of its profile. */
void target_list_forget(struct target_list *list, struct image_facts *image);
