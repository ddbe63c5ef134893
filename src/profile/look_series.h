/* profile/look_series.h: how one process's memory grows from look to look. It keeps the first look,
 * and a history of fixed size for each of a bounded number of rows. For one thread at a time. */
#pragma once
#include "snapshot/look.h"

/* With this many at even gaps over 2 s or more, there are verdicts. */
#define LOOKS_FOR_A_VERDICT 12

struct look_series *look_series_new(void);
void look_series_free(struct look_series *series); /* accepts NULL */
DEFINE_AUTO(struct look_series, look_series_free)

uint64_t look_series_bytes(const struct look_series *series); /* with the first look */

/* Fills in `looks`, `first_look_ns`, `rss_trend` and every growth of a look that is not yet shared.
 * Its time_ns must be set. Rows that have gone since the first look are added, with no blocks. */
void look_series_add(struct look_series *series, struct look *look);
