/* report/text/remedies.h: what would give back the free memory that an allocator keeps. */
#pragma once
#include "snapshot/look.h"

/* Adds the styled sentences that fit the process's look: none unless much is free. */
void remedies_add(GPtrArray *sentences, const struct process_snapshot *process);
