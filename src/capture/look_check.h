/* capture/look_check.h: what the columns of a look cannot check each by itself. Private to this
 * folder. */
#pragma once
#include "snapshot/look.h"

/* The name of something in the look that is impossible, or NULL. */
const char *look_fault(const struct look *look);
