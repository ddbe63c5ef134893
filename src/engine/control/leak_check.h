/* engine/control/leak_check.h: stops a target and scans it for leaks. For the control thread. */
#pragma once
#include "engine/control/target_list.h"
#include "leaks/graph.h"

/* Of one scan of one image. It never changes, and is counted with g_atomic_rc_box. */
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

void leak_outcome_unref(struct leak_outcome *outcome); /* accepts NULL */

/* The outcome, good or bad, goes to the target's image. */
void leak_check_run(struct roster *roster, struct target *target, bool is_last);

/* The outcomes of the entry's images, with a failure for each that ended without the scan that
 * was asked for, and a doubt for each of a launch whose children had none. NULL if there are none.
 */
GPtrArray *leak_check_outcomes(const struct entry *entry, const struct engine_options *options);
