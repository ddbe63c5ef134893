/* look/cgroup_usage.h: how the memory of a process's cgroup is made up. */
#pragma once
#include "memory/memory_view.h"
#include "snapshot/look.h"

/* Leaves `out` alone if the process is in no group of its own. */
void cgroup_usage_read(const struct memory_view *memory, struct cgroup_usage *out);
