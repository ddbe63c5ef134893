/* engine/control/facts.h: the control thread's part of a snapshot. */
#pragma once
#include "engine/control/target_list.h"

/* Notes each target's memory limit, which cannot be read once it has ended. */
void facts_read_cgroups(const struct target_list *list);

/* An array of struct profile_facts. */
GArray *facts_gather(const struct target_list *list);
