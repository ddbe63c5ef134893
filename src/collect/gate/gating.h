/* collect/gate/gating.h: a target's gates under --inject, and those that other runs have left in
 * it. Hold gates_lock around gating_install and gating_remove_stale. */
#pragma once
#include "engine/control/target.h"
#include "gate/gates.h"
#include "unwind/code_map.h"

/* Of these struct code_range, those that hold an allocator, as struct gate_module. */
GArray *gating_modules(const GArray *ranges);

/* Gates every allocator that is mapped and has no gate. It is no failure if the process is about to
 * call exec, or has just done so: news of the next program follows. */
int gating_install(struct target *target, struct error *err);

/* The module's gate, or NULL. */
const struct gate *gating_find(const struct target *target, const struct code_range *code);

/* Whether a gate of any run may be in use in this code. */
bool gating_may_be_in(struct process *process, const struct code_range *code);

/* Warns, and doubts the live blocks, if calls are missing a gate now. */
void gating_verify(struct target *target);

/* Takes the gate's tables out of the process's memory, or they would pass for its growth. */
void gating_discount(const struct target *target, struct process_status *status);

/* Also from the descendants that inherited them and are not watched themselves. */
void gating_remove(struct target *target);
int gating_remove_stale(struct process *process, struct error *err);
