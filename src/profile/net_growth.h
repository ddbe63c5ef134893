/* profile/net_growth.h: a stack's growth is what it keeps, less the older blocks of its kind that
 * went. This settles each verdict from the evidence for that. docs/verdicts.md gives the rules. */
#pragma once
#include "profile/stack_kinds.h"

/* What is known of the process. Rates are over the window and what comes before it. */
struct process_evidence {
	const struct coverage *coverage;
	struct trend_window window;
	GPtrArray *counts;	       /* struct kind_count, oldest first */
	double unknown_frees_per_hour; /* NAN if not measured */
	struct judgement anon;
	struct stack_evidence whole; /* of all its stacks together */
};

/* Sets `net` in each struct suspect, and returns the verdict on the process's heap. */
struct judgement net_growth_settle(const struct process_evidence *process, GArray *suspects);

/* Fills in the trend of a row, its flow of blocks, and any doubt. */
void net_growth_report(const struct process_evidence *process, const struct suspect *suspect,
		       struct stack_stats *stats);
