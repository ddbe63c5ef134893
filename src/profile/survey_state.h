/* profile/survey_state.h: what a survey's steps gather, for survey_finish to put together. */
#pragma once
#include "profile/profile_state.h"
#include "profile/replacing.h"

/* Rows are indexed as the profile's records were, and one more holds all that had no name. */
struct survey {
	struct profile *profile; /* NULL once the steps are done */
	uint64_t now_ns;
	uint64_t sweeps_awaited;
	bool frozen;   /* its moment has been chosen */
	bool complete; /* not if the profile was freed first */

	GPtrArray *members; /* those whose blocks are still to be counted */
	struct table_cursor cursor;
	uint32_t record_count;
	uint32_t records_copied;
	uint32_t node_count;
	uint32_t frame_count;

	uint32_t peak_number;
	struct window window;
	struct window doubted_window; /* for stacks with uncertain blocks */
	struct window mapping_window;
	struct replacement_clues clues;

	struct process_snapshot *process; /* `stacks` has a row for each record */
	GArray *frames;
	uint32_t *row_of; /* where a record's live count belongs, or NO_RECORD */
	struct live_count *counts;
	struct suspect *suspects;
	struct census census;

	struct record unnamed;
	struct account unnamed_mapped;
	struct range_count unnamed_left_mapped;
	bool shows_remains;   /* of processes that have ended */
	struct account whole; /* enough of the sum of all stacks for a verdict */
	struct judgement judgement;
};
