/* support/reports.h: whatever a reader accepts, every format and view must be able to show. */
#pragma once
#include "report/formats/format_table.h"

/* `earlier` is of the same run. `variant` chooses the format, view, order and any subtraction. */
void check_report(struct snapshot *snapshot, struct snapshot *earlier, uint16_t variant);

#define REPORT_VARIANTS (VIEW_COUNT + 6) /* so many in a row take in every format and view */
