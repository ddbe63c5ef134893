/* engine/control/target.h: a process that is being watched. Only the control thread touches one. */
#pragma once
#include "engine/image.h"
#include "engine/parts.h"

/* What the probes had cost, and the process had run, by some moment. */
struct cost_reading {
	struct probe_cost probes;
	double bystanders_ns; /* what the probes of other targets have added */
	uint64_t cpu_ns;
	uint64_t time_ns;
};

struct target {
	struct engine *engine;
	struct process *process;
	uint32_t slot;
	bool is_named; /* by the user, and not a descendant */
	volatile struct hw_target *shared;
	struct image *image; /* the latest that the control thread knows of */

	GPtrArray *attachments;
	struct gates *gates;	   /* of its present image, under --inject; or NULL */
	struct deferral *deferral; /* while its gates wait for a thread to wake; or NULL */
	uint64_t seen_live_ns;	   /* when its probes were last known to be in place */

	unsigned ticks_since_end;

	struct hw_losses losses_taken[HW_LOSS_SETS];
	struct cost_reading last_reading;
	struct cost_reading window_start;
	unsigned windows_over_budget;
	unsigned slow_windows;
	bool told_of_slowdown;
};

/* Starts following the process's mappings and life. It has no probes yet.
 * There is a target to stop and free even on failure. */
int target_new(struct engine *engine, uint32_t slot, struct process *process, bool from_start,
	       struct error *err, struct target **out);

/* Ends the image and moves on to the next, if the drain has seen an exec. */
bool target_follow_exec(struct target *target);

/* Stops collection. Call target_free once what was lost until now has been posted. */
void target_stop(struct target *target);
/* Returns when the drain has handled its last record, which may be an exec. */
void target_unbind(struct target *target);
/* `reason` applies if the process is still running. */
void target_free(struct target *target, enum end_reason reason);

/* Adds to the image's warnings, unless the same one is there already. */
void target_add_warning(struct target *target, const struct warning *warning);
void target_warn(struct target *target, enum warning_kind kind, struct warning_values values);
#define TARGET_WARN(target, kind, ...)                                                             \
	target_warn(target, kind, (struct warning_values){ __VA_ARGS__ })

/* The same as a notice, after the process's name. */
void target_notice(const struct target *target, const char *fmt, ...) G_GNUC_PRINTF(2, 3);

/* Frees up to now may have been missed. */
void target_doubt_blocks(struct target *target);

static inline bool target_injects(const struct target *target)
{
	return target->engine->options->coverage.collection == COLLECTED_BY_GATE;
}
