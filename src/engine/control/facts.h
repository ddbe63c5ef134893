/* engine/control/facts.h: what the control thread knows about each entry, and a profile does not.
 */
#pragma once
#include "engine/control/target_list.h"

struct entry_facts {
	struct entry *entry;
	/* Who it is, how it ended, its slowdown and cgroup, and warnings. Its figures are empty. */
	struct process_snapshot *facts;
	bool final;
	GPtrArray *leak_outcomes; /* see engine/control/leak_check.h; or NULL */
};

/* Notes each target's memory limit, which cannot be read once it has ended. */
void facts_read_cgroups(const struct roster *roster);

/* An array of struct entry_facts. */
GArray *facts_gather(const struct roster *roster, bool engine_ended);

/* Moves the facts into a snapshot that has the figures. */
void facts_apply(struct process_snapshot *facts, struct process_snapshot *process);

/* The sentences about one program. Call it in the control thread. */
GArray *facts_warnings(const struct image *image, const struct engine_options *options);
