/* support/reports.h: whatever a reader accepts, every format and view must be able to show. */
#pragma once
#include "model/snapshot.h"

/* `earlier` is of the same run. `variant` chooses the format, view, order and any subtraction. */
void check_report(struct snapshot *snapshot, struct snapshot *earlier, uint8_t variant);

#define REPORT_VARIANTS 13 /* so many in a row take in every format and view */
