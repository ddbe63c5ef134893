/* snapshot/look_sum.h: the looks at several processes as one, for --merge. */
#pragma once
#include "snapshot/look.h"

/* Of one look or more, whose probable stacks are in one tree. Rows add up by name, and arenas by
 * number. Growth is the sum of each process's since its own first look, so a process that comes or
 * goes is no change. There are holders only if every look that has blocks has them. */
struct look *look_sum(const struct look *const *looks, size_t count);
