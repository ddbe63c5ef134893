/* report/views/types.h: the tables of a look's blocks. The types view has a row for each type. */
#pragma once
#include "report/views/listing.h"

/* For the first screen: a row for each type under each holder; of the whole heap, or only of the
 * blocks from before the attach. Both need a process that has a look. */
extern const struct listing_view holdings_view, older_holdings_view;

/* Adds the peeks of the row's type, unless `shown`, a set, already has that type. */
void types_add_peeks(GPtrArray *lines, const struct listing *listing, const struct row *row,
		     int width, GHashTable *shown);
