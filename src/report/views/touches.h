/* report/views/touches.h: what the view of first touches has beside its rows. */
#pragma once
#include "report/views/listing.h"

/* Those of the stack that a row's index names, with the stacks that are joined to it. */
struct touch_stats touches_figures_at(const struct listing *listing, uint32_t index);
