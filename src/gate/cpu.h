/* gate/cpu.h: the features of a CPU that the gate must know of. */
#pragma once
#include "proc/process.h"

bool cpu_has_thread_register(void); /* whether user code may read the thread pointer from one */
bool cpu_may_use_shadow_stack(struct process *process, const char *status);
