/* snapshot/look_change.h: what changed between two looks, of one run or of two. */
#pragma once
#include "snapshot/look.h"

/* The number of WARNING_NO_LOOK_IN_BASE. */
enum unlike_base {
	BASE_WITHOUT_LOOK,
	BASE_OF_OTHER_DEPTH,
};

/* Sets grown_blocks and grown_bytes of a look that is not yet shared, and of its rows, to the
 * change from `base`; trends stay. Rows match by name, and one that has gone is added with no
 * blocks. A change that folding hides, or that a missed pointer or another process's thread ids
 * could explain, is NOT_MEASURED. So are those of all rows, and the result is false, if the looks
 * did not go equally deep or `base` is NULL. */
bool look_set_growth(struct look *look, const struct look *base, bool is_same_process);
