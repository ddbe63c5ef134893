/* support/made_look.h: looks for tests. Rows stay in the order they were made, until look_sort. */
#pragma once
#include "snapshot/look.h"

/* An empty heap at LOOK_HOLDERS. The process owns it in place of any other; with none, the caller.
 */
struct look *made_look(struct process_snapshot *process);

/* Each finds the row with that name, or adds an empty one: a class, or a global. */
uint32_t made_type(struct look *look, const char *name);
uint32_t made_holder(struct look *look, const char *name);

/* Also counts the blocks in their type, their holder and the look. `holder` may be NULL. The
 * record is valid until the next is added. */
struct holding *made_holding(struct look *look, const char *type, const char *holder,
			     int64_t blocks, int64_t bytes);

/* Counts the bytes as retained by the branches above, too. Returns the index. */
uint32_t made_branch(struct look *look, const char *holder, uint32_t parent, const char *type,
		     int64_t blocks, int64_t bytes);

/* The twelfth look at a service with 1,444 MiB resident, sorted and judged, with two arenas, a
 * cgroup and peeks. 535 MiB of std::string grow under g_audit, probably from add_audit, a stack
 * that it adds to the process. g_orders has 238 MiB of OrderEvent in a map, and 146 MiB of Orphan
 * are lost. */
struct look *made_sample_look(struct process_snapshot *process);
