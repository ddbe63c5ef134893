/* proc/own_memory.h: how much memory heapwatch itself can have. */
#pragma once
#include <stdint.h>

/* Half of the machine's memory or of heapwatch's cgroup limit, within the ulimits. */
uint64_t own_memory_default_cap(void);

/* The cap, or with a notice a lower one that a run cannot outgrow `ulimit -v` or `-d` under. */
uint64_t own_memory_fit_cap(uint64_t cap_bytes);

/* Keeps what malloc and threads hold close to what is in use. Call it before any thread starts. */
void own_memory_prepare(void);
