/* profile/profile_state.h: the inside of a profile, for the files that make it up.
 * Every time in it counts from the start of the run. */
#pragma once
#include "profile/exposure.h"
#include "profile/kind_history.h"
#include "profile/outflow.h"
#include "profile/process_state.h"
#include "profile/timeline.h"
#include "profile/trend_window.h"

#define INTAKE_EVENTS 32

/* The sums over running processes. */
struct memory_sums {
	int64_t rss_bytes;
	int64_t anon_bytes;
	int64_t first_anon_bytes;
	int64_t shared_bytes;
	int64_t unmapped_memfd_bytes;
};

/* The last tick at which the heap was not falling: a program's clean-up comes after it. */
struct clean_up_mark {
	uint64_t time_ns;
	int64_t bytes;
	uint64_t checked_ns;
	int64_t checked_bytes;
};

struct intake {
	struct queued_event {
		enum event_kind kind;
		uint32_t pid;
		uint32_t tid;
		uint32_t cpu;
		uint64_t time_ns;
		struct block_event block;
	} events[INTAKE_EVENTS];
	uint32_t added;
	uint32_t applied;
};

struct profile {
	struct sink sink;
	struct intake intake;
	struct coverage coverage;
	uint64_t start_ns; /* on the events' clock */
	uint64_t latest_ns;
	struct allowance *allowance;

	GHashTable *processes; /* by pid */
	struct process_state *last_process;
	uint32_t first_pid;
	uint32_t process_count; /* ever */
	uint32_t running_count;
	bool has_survivor; /* a process was detached while it lived */
	bool detaching;	   /* and no tick has come since */
	bool has_shared;   /* the last tick told of shared memory */
	uint8_t coarsest_shift;
	uint64_t pruned_ns;
	struct timeline_point at_end; /* of the last process to end */

	struct stack_table stacks;
	struct threads threads;
	struct series held; /* the sum over stacks */
	int64_t peak_bytes;
	int64_t reallocs;
	struct interval_mean intervals; /* over the bytes allocated */
	struct exposure exposure;
	int64_t class_allocs[SIZE_CLASSES];
	struct quality quality;
	struct census left; /* the blocks that were live when their processes ended */

	struct timeline timeline;
	struct clean_up_mark before_clean_up;
	struct memory_sums memory;
	struct memory_sums ticked; /* `memory` at the last tick; NOT_MEASURED before the first */
	struct kind_history kinds;
	struct pauses *pauses; /* or NULL */
	struct series anon;
	struct series rss;
	struct series shared;
	GArray *outflows;	      /* struct outflow */
	struct series vacancies;      /* unknown frees so far, less those that drops explain */
	uint64_t doubted_ns;	      /* when blocks last became uncertain */
	uint64_t mappings_doubted_ns; /* when a map or unmap was last dropped */

	struct {
		int64_t resident_bytes; /* of all stacks */
		struct series older;	/* the anonymous memory that is none of those */
		uint64_t missed_ns;
	} touches;

	GQueue sweeps;
	uint64_t sweeps_done;
	uint32_t events_while_sweeping;

	/* The part of a survey that changes to the profile must keep up. Zeros without one. */
	struct {
		struct profile **link;	   /* the survey's pointer to this profile */
		GPtrArray *uncounted;	   /* the processes whose blocks it has still to count */
		struct live_count *counts; /* by stack entry */
	} survey;
};

static inline uint64_t profile_time(const struct profile *profile, uint64_t clock_ns)
{
	return time_between(profile->start_ns, clock_ns);
}

static inline bool profile_has_ended(const struct profile *profile)
{
	return profile->process_count > 0 && profile->running_count == 0;
}

/* What a process held at its end counts as live only if none outlives it: it is of interest when a
 * whole job has run, but would bury the workers of a pool under those that were recycled. */
static inline bool profile_keeps_remains(const struct profile *profile,
					 const struct process_state *process)
{
	return process->lives_on || !profile->has_survivor;
}

/* Call it after the heap grew. Until sweeps are done, `held` has bytes that no longer count. */
static inline void profile_see_level(struct profile *profile, uint64_t time_ns)
{
	if (profile->sweeps.length)
		return;
	timeline_see(&profile->timeline, time_ns, profile->held.level);
	if (profile->held.level > profile->peak_bytes) {
		profile->peak_bytes = profile->held.level;
		profile->stacks.peak_number++;
	}
}

static inline void profile_hold(struct profile *profile, struct account *account,
				int64_t delta_bytes, uint64_t time_ns)
{
	account_hold(account, delta_bytes, time_ns, profile->stacks.peak_number);
	series_change(&profile->held, delta_bytes, time_ns);
}

static inline void profile_count_for_survey(struct profile *profile, struct process_state *process,
					    struct block *block)
{
	block->survey_parity = profile->stacks.survey_parity;
	census_count(&process->survey_taker, block, &profile->survey.counts[block->stack]);
}

/* Call it before a block of the live set changes or goes. */
static inline void profile_touch_block(struct profile *profile, struct process_state *process,
				       struct block *block)
{
	if (block->survey_parity != profile->stacks.survey_parity)
		profile_count_for_survey(profile, process, block);
}

static inline void profile_detach_survey(struct profile *profile)
{
	g_ptr_array_unref(profile->survey.uncounted);
	*profile->survey.link = NULL;
	memset(&profile->survey, 0, sizeof(profile->survey));
}
