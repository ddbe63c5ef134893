/* report/views/stacks.h: what the stacks view has beside its rows. By live bytes or by growth, the
 * growing stacks come first, and those of one cause are adjacent. */
#pragma once
#include "report/views/causes.h"
#include "report/views/listing.h"

/* The cause that a row shares with others. NULL if there is none, or in another view. */
const struct cause *stacks_group_of(const struct listing *listing, const struct row *row);

/* Those of the stack that a row's index names, with the stacks that are joined to it. */
const struct stack_stats *stacks_figures_of(const struct listing *listing, const struct row *row);

/* For a row that has a group: one that adds the group up, for layout_fit and listing_line. */
struct row stacks_sum_row(const struct row *row);

/* "100 in, 90 out a second", for a row that needs it and whose `line` had no room; else NULL. */
char *stacks_flow_left_out(const struct listing *listing, const struct row *row, const char *line);
