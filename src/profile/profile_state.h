/* profile/profile_state.h: the inside of a profile, for the files that make it up.
 * Every time in it counts from the start of the run. */
#pragma once
#include "profile/free_log.h"
#include "profile/profile.h"
#include "profile/stack_table.h"
#include "profile/threads.h"
#include "profile/timeline.h"

#define INTAKE_EVENTS 32
#define REPLACED_RANGES 16

/* An anonymous mapping, or what is left of one. */
struct mapped_range {
	uint64_t start;
	uint64_t end;
	uint64_t born_ns;
	uint32_t stack;
};

struct thread_entry {
	uint64_t tid;
	struct profiled_thread *thread;
};

/* One process, from its first event to its end. Reference-counted with g_rc_box. */
struct process_state {
	uint32_t pid;
	bool running;	   /* not while all that it has had are names */
	uint64_t since_ns; /* when it was made */
	bool lives_on;	   /* after it is no longer watched */
	bool follows_end;  /* of an earlier process with this pid, at since_ns */

	struct table blocks;
	uint64_t uncertain_before_ns;
	struct table vacated; /* the stretches of addresses that have seen an unknown free */
	struct stack_ids ids;
	struct table threads; /* by tid */
	struct profiled_thread *last_thread;

	GTree *ranges;
	/* What new mappings took the place of, in case a remap of it is still on its way. */
	struct replaced_range {
		struct mapped_range range;
		uint64_t time_ns;
	} replaced[REPLACED_RANGES];
	uint32_t replaced_count;

	bool has_memory;
	struct memory_event memory;
	uint64_t first_anon_bytes;

	struct census_taker survey_taker;
	struct free_log frees;
	uint64_t frees_missing_since_ns; /* or 0 */
};

/* The sums over running processes. */
struct memory_sums {
	int64_t rss_bytes;
	int64_t anon_bytes;
	int64_t first_anon_bytes;
};

/* The last tick at which the heap was not falling: a program's clean-up comes after it. */
struct calm {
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
	uint64_t pruned_ns;
	struct timeline_point at_end; /* of the last process to end */
	bool has_survivor;	      /* one was let go while it lived */
	bool letting_go;	      /* and no tick has come since */

	struct stack_table stacks;
	struct threads threads;
	struct series held; /* the sum over stacks */
	int64_t peak_bytes;
	int64_t reallocs;
	int64_t class_allocs[SIZE_CLASSES];
	struct quality quality;
	struct census left; /* the blocks that were live when their processes ended */

	struct timeline timeline;
	struct calm calm;
	struct memory_sums memory;
	struct memory_sums ticked; /* `memory` at the last tick; NOT_MEASURED before the first */
	struct series anon;
	struct series vacancies;      /* unknown frees so far, less those that drops explain */
	uint64_t doubted_ns;	      /* when blocks last became uncertain */
	uint64_t mappings_doubted_ns; /* when a map or unmap was last dropped */

	GQueue sweeps;
	uint64_t sweeps_done;
	uint32_t events_while_sweeping;
	struct survey *survey; /* or NULL */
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

static inline bool profile_shows_remains(const struct profile *profile)
{
	return profile->running_count == 0 || profile->has_survivor;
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

/* intake.c */
void intake_deliver(struct sink *sink, const struct event *event);
void intake_flush(struct profile *profile);

/* profile.c */
void profile_apply(struct profile *profile, const struct event *event);

/* process.c */
struct process_state *process_state_new(uint32_t pid, uint64_t time_ns,
					struct allowance *allowance);
void process_state_unref(struct process_state *process);
struct profiled_thread *process_state_thread(struct profile *profile, struct process_state *process,
					     uint32_t tid);
void process_see_thread(struct profile *profile, struct process_state *process,
			const struct event *event);
void process_see_loss(struct profile *profile, struct process_state *process,
		      const struct loss_event *loss, uint64_t time_ns);
/* Looks for signs of frees that no probe sees. `is_settled` if no free can still be on its way. */
void process_check_frees(struct profile *profile, struct process_state *process, bool is_settled);
void process_state_each_thread(struct process_state *process,
			       void (*visit)(struct profiled_thread *thread, void *context),
			       void *context);
void process_retire_threads(struct profile *profile, struct process_state *process);

/* live_set.c: the events about blocks. */
void live_set_apply(struct profile *profile, struct process_state *process,
		    const struct event *event);
/* Takes the thread's open resize, if any, to have succeeded. */
void live_set_close_resize(struct profile *profile, struct process_state *process,
			   struct profiled_thread *thread, uint64_t time_ns);
/* Or to have left its block as it was. */
void live_set_undo_resize(struct profile *profile, struct process_state *process,
			  struct profiled_thread *thread, uint64_t time_ns);
void live_set_discount_thread_cache(struct profile *profile, struct profiled_thread *thread);
void live_set_forward(struct profile *profile, struct process_state *process,
		      const struct forwarding *forwarding);

/* ranges.c: the events about mappings. */
GTree *ranges_new(void);
void ranges_apply(struct profile *profile, struct process_state *process,
		  const struct event *event);
void ranges_leave(struct profile *profile, struct process_state *process, uint64_t time_ns);

/* sweep.c: changes to all of a process's blocks, made a few at a time. */
void sweep_uncertain(struct profile *profile, struct process_state *process, uint64_t before_ns,
		     uint64_t time_ns);
void sweep_doubt_block(struct profile *profile, struct process_state *process, struct block *block,
		       uint64_t time_ns); /* that one alone, and at once */
void sweep_ended(struct profile *profile, struct process_state *process, uint64_t time_ns);
/* Works through about this many blocks, or to the end of a sweep. */
void sweep_advance(struct profile *profile, size_t blocks);
bool sweep_has_ended_process(const struct profile *profile);
void sweep_cancel_all(struct profile *profile);

/* survey.c */
void survey_count_block(struct survey *survey, struct process_state *process, struct block *block);
void survey_detach(struct survey *survey);

/* Call it before a block of the live set changes or goes. */
static inline void profile_touch_block(struct profile *profile, struct process_state *process,
				       struct block *block)
{
	if (block->survey_parity != profile->stacks.survey_parity)
		survey_count_block(profile->survey, process, block);
}
