/* profile/survey_state.h: what a survey's steps gather, for survey_finish to put together. */
#pragma once
#include "profile/mapping_rows.h"
#include "profile/net_growth.h"
#include "profile/profile.h"
#include "profile/profile_state.h"
#include "profile/touch_rows.h"

#define NO_ROW UINT32_MAX

/* Rows are indexed as the profile's entries were, and one more holds all that had no name. */
struct survey {
	struct profile *profile; /* NULL once the steps are done */
	uint64_t now_ns;
	uint64_t sweeps_awaited;
	bool frozen;   /* its moment has been chosen */
	bool complete; /* not if the profile was freed first */

	struct table_cursor cursor;
	uint32_t entry_count;
	uint32_t entries_copied;
	uint32_t node_count;
	uint32_t frame_count;

	uint32_t peak_number;
	double exposure;
	struct trend_window window;
	struct trend_window doubted_window; /* for stacks with uncertain blocks */
	struct mapping_rows *mappings;
	struct process_evidence evidence;
	bool knows_births; /* its live blocks were all counted at now_ns */

	struct process_snapshot *process; /* `stacks` has a row for each entry */
	GArray *frames;
	uint32_t *row_of; /* where an entry's live count belongs, or NO_ROW */
	struct live_count *counts;
	struct stack_evidence *evidences;
	struct census census;
	struct touch_rows *touches;

	struct stack_entry unnamed;
	struct mapped_account unnamed_mapped;
	struct range_count unnamed_left_mapped;
	bool shows_remains;   /* of processes that have ended */
	struct account whole; /* enough of the sum of all stacks for a verdict */
};
