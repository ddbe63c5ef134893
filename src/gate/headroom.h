/* gate/headroom.h: whether a process can spare what the gate takes from its limits.
 * The mappings outlast the run, so a process that is near a limit would fail long afterwards. */
#pragma once
#include "proc/process.h"

struct gate_needs {
	unsigned code_mappings;
	bool maps_tables;
	uint64_t sample_bytes;
	uint64_t spill_places; /* that a pace may fill */
	bool is_locked;	       /* new mappings are known to be, as after mlockall with MCL_FUTURE */
};

/* Fails with -ENOMEM. The process has `mappings` now. */
int headroom_check(struct process *process, unsigned mappings, const struct gate_needs *needs,
		   struct error *err);

uint64_t headroom_locked_bytes(struct process *process);
