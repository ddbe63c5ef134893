/* snapshot/free_lists.h: Python, and a library such as numpy, keep small freed blocks for their
 * next caller. If a line that leaks takes them, the innocent line that freed them allocates more,
 * and seems to grow. */
#pragma once
#include "snapshot/snapshot.h"

/* Whether Python has a free list for the type that a look names so. */
bool free_lists_have_type(const char *name);

/* Takes back `growing` from each stack whose blocks another line may have taken, as
 * docs/verdicts.md describes. The frames must have their names. */
void free_lists_withdraw_growth(struct process_snapshot *process);
