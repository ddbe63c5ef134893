/* top/host/host_print.h: the list of the host's processes, where there is no terminal. */
#pragma once
#include "host/host_scan.h"
#include "top/options.h"

/* Prints it at each interval, and a last time when `quit_fd` is readable or, unless that is 0,
 * `duration_ns` is over. A reader that lags misses some, and one that leaves ends it. */
void host_print_lists(struct host_scan *scan, uint64_t duration_ns,
		      const struct top_options *options);
