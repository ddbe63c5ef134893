/* look/look_at.h: takes a look at a process or a core. A look is the caller's alone until it
 * shares it, so the caller sets its time and its growth. */
#pragma once
#include "look/look_options.h"
#include "proc/process.h"
#include "snapshot/look.h"

/* It neither stops nor wakes the process, and needs only the right to read its memory. Fails with
 * -ECANCELED through the meter, and with -ESRCH if the process ends or calls exec meanwhile. */
int look_at_running(struct process *process, const struct look_options *options, struct error *err,
		    struct look **out);

/* Stops the process, so as to judge what nothing points to. If it cannot, the look is as above,
 * and a warning says why. */
int look_at_stopped(struct process *process, const struct look_options *options, struct error *err,
		    struct look **out);

struct core_file;
int look_at_core(struct core_file *core, const struct look_options *options, struct error *err,
		 struct look **out);
