/* assembly/leak_outcome.h: what a scan of one process for leaks found, as yet unnamed. */
#pragma once
#include "leaks/reach.h"
#include "snapshot/warning.h"

/* It never changes once the scan is over, and is counted with g_atomic_rc_box. */
struct leak_outcome {
	uint32_t pid;
	bool is_last; /* the image was about to end */
	enum scan_state state;
	GArray *warnings;

	struct reach *reach;	 /* NULL if there are no figures */
	GArray *code;		 /* struct code_range, to name globals by */
	GPtrArray *suppressions; /* the program's own, if there is a reach */
	uint64_t time_ns;
	uint64_t held_ns;
	int64_t read_bytes;
};

struct leak_outcome *leak_outcome_new(uint32_t pid);
void leak_outcome_unref(struct leak_outcome *outcome); /* accepts NULL */
