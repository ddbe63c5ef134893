/* top/options.h: what the full-screen view starts with. */
#pragma once
#include "report/options.h"

struct top_options {
	struct report_options report; /* the first sort and view; `limit` is for plain snapshots */
	uint64_t interval_ns;
	int quit_fd;	      /* becomes readable when heapwatch is told to quit; never read here */
	bool returns_to_list; /* a key leaves for the list of the host's processes */
};
