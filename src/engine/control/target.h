/* engine/control/target.h: a process that is being watched. */
#pragma once
#include "engine/control/image_facts.h"
#include "engine/shared/memory_use.h"

struct control_parts {
	const struct engine_options *options;
	struct collection_parts collection;
	struct memory_use *memory;
	struct control_mailbox *mailbox; /* its own */
	struct drain_mailbox *drain;
	struct resolver_mailbox *resolver;
	struct looker_mailbox *looker;
	int departures_fd; /* see engine/engine.h */
	int detached_fd;   /* likewise */
	int ended_fd;	   /* see snapshot/source.h */
};

/* What the probes had cost, and the process had run, by some moment. */
struct cost_reading {
	struct probe_cost probes;
	double bystanders_ns; /* what the probes of other targets have added */
	uint64_t cpu_ns;
	uint64_t time_ns;
};

/* How far the counting of its mappings' pages has come; see engine/control/residency.h. */
struct residency {
	struct range_list *list; /* or NULL */
	uint32_t image_id;	 /* that the list is of */
	guint next;		 /* in the list */
	uint64_t read_bytes;	 /* of that range so far */
	uint64_t resident_bytes; /* among those */
	uint64_t due_ns;

	uint64_t unmapped_memfd_bytes;
	uint64_t memfds_due_ns;
};

struct target {
	struct probed_process probed; /* first, so that its callbacks can find the rest */
	const struct control_parts *parts;
	struct image_facts *image; /* the latest that the control thread has followed */

	unsigned ticks_since_end;
	int memory_fd; /* only while it is being detached; see engine/control/look_schedule.h */

	struct residency residency;
	struct hw_losses losses_taken[HW_LOSS_SETS];
	struct {
		struct fault_events *events; /* or NULL */
		uint64_t dropped_bytes;	     /* as far as they have been reported */
		bool is_given_up;
	} faults; /* see engine/control/page_faults.h */
	struct cost_reading last_reading;
	struct cost_reading window_start;
	unsigned windows_over_budget;
	unsigned slow_windows;
	bool told_of_slowdown;

	struct hw_pace pace; /* as engine/control/pacer.h last set it */
	uint64_t pace_set_ns;
	double sampling_ns; /* what the samples had cost by then */
};

struct target *target_new(const struct control_parts *parts, uint32_t slot, struct process *process,
			  bool is_named);

/* Starts following the process's mappings and life, and probes it. On failure there is still a
 * target to stop and free. */
int target_begin(struct target *target, struct image_table *images, struct error *err);

/* Ends the image and moves on to the next, which image_table_next has found. */
void target_follow_exec(struct target *target);

/* Once it is unwatched and unbound, and what was lost until then has been posted. `reason` applies
 * if the process is still running. */
void target_free(struct target *target, enum end_reason reason);

/* Frees up to now may have been missed. */
void target_doubt_blocks(const struct target *target);
void target_note_pause(const struct target *target, uint64_t began_ns); /* that ends now */
void target_tell_resolver(const struct target *target, enum resolver_message_kind kind);
