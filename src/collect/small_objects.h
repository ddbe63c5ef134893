/* collect/small_objects.h: finds out whether a Python process's small objects go unseen. */
#pragma once
#include "collect/collector.h"

/* For each range of code. It passes over all but CPython's. */
void small_objects_note(const struct probed_process *probed, const struct code_range *code);

/* Once the collector has had its turn, and now and then: Python chooses its allocator late. */
void small_objects_check(const struct probed_process *probed);
