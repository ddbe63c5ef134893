/* assembly/leak_excuses.h: which stacks' leaks are suppressed. For whoever takes snapshots. */
#pragma once
#include "assembly/leak_outcome.h"

/* A flag for each stack of the outcome's reach, by the user's `patterns`, which may be NULL, the
 * program's own and the built-in ones. `process` has its frames named. Release it with g_free. */
bool *leak_excuses_find(const struct leak_outcome *outcome, const GPtrArray *patterns,
			const struct process_snapshot *process);
