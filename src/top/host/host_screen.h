/* top/host/host_screen.h: the full-screen list of the host's processes, from which one is chosen.
 */
#pragma once
#include "top/host/host_list.h"
#include "top/options.h"

/* Shows the list until the user chooses its selected process, which gives 1. Quitting, or a
 * readable `quit_fd`, gives 0. `message` is untrusted, or NULL, and stays until the first key. The
 * terminal is given back in any case. */
int host_screen_choose(struct host_scan *scan, struct host_list *list, const char *message,
		       const struct top_options *options, struct error *err);
