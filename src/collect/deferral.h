/* collect/deferral.h: the wait for a thread that can be made to run code, when all are asleep in
 * calls that must not be disturbed. The caller runs its thread-default GLib main context. */
#pragma once
#include "collect/collector.h"

/* Sets probed->deferral. The first thread to wake is held, and probed->on_wake is called. */
int deferral_begin(struct probed_process *probed, struct error *err);

/* Lets the thread go. False if it has had to be let go already. Accepts NULL. */
bool deferral_end(struct deferral *deferral);
