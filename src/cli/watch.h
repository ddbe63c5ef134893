/* cli/watch.h: the main command, for a process that was chosen from the host's list. */
#pragma once
#include "cli/options.h"

#define WATCH_WENT_BACK 256 /* no exit status */

/* Fails, with nothing logged and nothing left in the process, if it cannot attach. Otherwise
 * returns once it has detached, with heapwatch's exit status or WATCH_WENT_BACK. */
int watch_chosen(const struct options *options, struct error *err);
