/* collect/stale_gates.h: the gates that another run, or a parent, has left in a process. */
#pragma once
#include "modules/modules.h"

/* Whether a gate of any run may be in use in this code. */
bool stale_gates_may_be_in(struct process *process, const struct code_range *code);

/* Hold gates_lock around it. */
int stale_gates_remove(struct process *process, struct error *err);
