/* profile/process_state.h: what a profile keeps apart for each process: its blocks, mappings,
 * threads and stack ids. */
#pragma once
#include "base/span_tree.h"
#include "profile/free_log.h"
#include "profile/stack_table.h"
#include "profile/threads.h"

#define REPLACED_RANGES 16
#define RANGE_COST_BYTES 112 /* with its node of the tree */

/* A mapping, or what is left of one. */
struct mapped_range {
	uint64_t start;
	uint64_t end;
	uint64_t born_ns;
	uint32_t stack;
	enum mapping_kind kind;
	int64_t resident_bytes; /* NOT_MEASURED until its pages have been counted */
};

/* See profile/touched_pages.h. */
struct touched_set {
	GTree *pages;	      /* a span tree */
	int thinned_count;    /* how many were left when they were last thinned */
	uint64_t lap_address; /* where the next checks begin; 0 between laps */
	unsigned hurried_laps;
	bool has_changed; /* since the last lap began */
	bool is_being_checked;
};

struct thread_entry {
	uint64_t tid;
	struct profiled_thread *thread;
};

/* One process, from its first event to its end. Reference-counted with g_rc_box. */
struct process_state {
	uint32_t pid;
	bool running;	  /* false until it has an event other than EVENT_STACK */
	bool lives_on;	  /* after it is no longer watched */
	bool follows_end; /* of an earlier process with this pid, at since_ns */
	bool has_memory;
	uint64_t since_ns; /* when it was made */

	struct table blocks;
	uint64_t uncertain_before_ns;
	struct stack_ids ids;
	struct table threads; /* struct thread_entry */
	struct profiled_thread *last_thread;

	GTree *ranges;	     /* a span tree of struct mapped_range */
	GTree *older_ranges; /* likewise, with no stacks: those from before the attach */
	/* What new mappings took the place of, in case a remap of it is still on its way. */
	struct replaced_range {
		struct mapped_range range;
		uint64_t time_ns;
	} replaced[REPLACED_RANGES];
	uint32_t replaced_count;

	struct touched_set touched;

	struct memory_event memory; /* if has_memory */
	uint64_t first_anon_bytes;

	struct census_taker survey_taker;
	struct free_log frees;
	uint64_t frees_missing_since_ns; /* or 0 */
};

struct process_state *process_state_new(uint32_t pid, uint64_t time_ns,
					struct allowance *allowance);
void process_state_unref(struct process_state *process);

/* A thread that is new is added to `threads`. */
struct profiled_thread *process_state_thread(struct process_state *process, struct threads *threads,
					     uint32_t tid);
