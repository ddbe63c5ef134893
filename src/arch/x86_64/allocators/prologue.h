/* allocators/prologue.h: one way from a function's entry, along instructions that the gate can undo
 * and run again. */
#pragma once
#include "allocators/effects.h"
#include "allocators/flow_graph.h"
#include "allocators/redirect.h"

struct prologue {
	const struct redirect_source *source;
	const struct allocator_entry *entry;
	struct prologue_step {
		const struct node *node;
		struct effects effects;
		bool is_optional; /* an earlier branch may skip it, and join the way further on */
	} steps[REDIRECT_MAX_STEPS];
	unsigned count; /* the last step has not run yet; lowering this takes steps back */
};

static inline const struct prologue_step *prologue_last(const struct prologue *prologue)
{
	return &prologue->steps[prologue->count - 1];
}

/* False when it is full, or the node is no instruction. So the file has the bytes of each step. */
bool prologue_add(struct prologue *prologue, const struct node *node, bool is_optional);

/* Whether the last step could be undone, and so another may follow it. */
bool prologue_may_pass(const struct prologue *prologue);

/* The step that set the flags which the last one meets, or -1. */
int prologue_flags_step(const struct prologue *prologue);

/* Whether those flags are of a comparison of that argument (from 1) with zero. */
bool prologue_has_tested(const struct prologue *prologue, unsigned argument);

/* Fills in the steps of `out` and all that follows them, for a site at the last step. False if the
 * registers at the entry cannot be had back from there. */
bool prologue_describe(const struct prologue *prologue, struct redirect *out);
