#include "assembly/leak_outcome.h"

struct leak_outcome *leak_outcome_new(uint32_t pid)
{
	struct leak_outcome *outcome = g_atomic_rc_box_new0(struct leak_outcome);
	outcome->pid = pid;
	outcome->warnings = warnings_new();
	return outcome;
}

static void clear_outcome(void *data)
{
	struct leak_outcome *outcome = data;
	g_array_unref(outcome->warnings);
	reach_free(outcome->reach);
	g_clear_pointer(&outcome->suppressions, g_ptr_array_unref);
	g_clear_pointer(&outcome->code, g_array_unref);
}

void leak_outcome_unref(struct leak_outcome *outcome)
{
	if (outcome)
		g_atomic_rc_box_release_full(outcome, clear_outcome);
}
