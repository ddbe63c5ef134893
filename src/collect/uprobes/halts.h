/* collect/uprobes/halts.h: looks after a process that BPF has halted because it replaced or
 * unprotected probed code (bpf/guard.h). Its copies lose their breakpoints, and its probes come
 * back if they can. */
#pragma once
#include "collect/collector.h"

void halts_mend(const struct collection_parts *parts, struct process *process,
		struct probed_process *probed);

/* The program may have copied its code, and not yet put the copy in place. */
void halts_mend_at_detach(struct probed_process *probed);
