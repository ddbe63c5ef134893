/* collect/uprobes/halts.h: looks after a target or a descendant that BPF has halted because it
 * replaced or unprotected probed code (bpf/guard.h). Its copies lose their breakpoints, its probes
 * come back if they can, and it goes on. For the control thread. */
#pragma once
#include "engine/control/target_list.h"

void halts_serve(struct roster *roster);

/* The last call, after which no process is halted. */
void halts_end(struct roster *roster);

/* Before a detach: the program may have copied its code, and not yet put the copy in place. */
void halts_mend_before_detach(const struct target *target);
