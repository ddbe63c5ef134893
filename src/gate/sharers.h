/* gate/sharers.h: other processes that run in a process's memory, as clone with CLONE_VM makes.
 * A hold does not stop them, so they could run an instruction that is half written. */
#pragma once
#include "proc/process.h"

/* Fails with -EBUSY if there is one that lasts, unlike a child of vfork. If *newest_pid is not 0,
 * looks only at processes that started since the call that set it. */
int sharers_check(struct process *process, uint32_t *newest_pid, struct error *err);
