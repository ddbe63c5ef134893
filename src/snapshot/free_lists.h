/* snapshot/free_lists.h: a library such as numpy keeps small freed blocks for its next caller. If
 * a line that leaks takes them, the innocent line that freed them allocates more, and seems to
 * grow. */
#pragma once
#include "snapshot/snapshot.h"

/* Takes back `growing` from each stack of small blocks in a Python function that grows far faster
 * for another caller. The frames must have their names. */
void free_lists_withdraw_growth(struct process_snapshot *process);
