/* collect/gate/deferral.h: the wait for a thread that can map the gate, when all are asleep in
 * calls that must not be disturbed. The process allocates nothing meanwhile. For the control
 * thread. */
#pragma once
#include "engine/control/target.h"

/* Sets target->deferral. The first thread to wake is held, and probing_after_wake is called. */
int deferral_begin(struct target *target, struct error *err);

/* Lets the thread go. False if it has had to be let go already. Accepts NULL. */
bool deferral_end(struct deferral *deferral);
