/* report/html/page_data.h: what the HTML page shows, as the JSON that page/types.d.ts describes. */
#pragma once
#include "report/options.h"

void page_data_write(FILE *out, const struct snapshot *snapshot,
		     const struct report_options *options);
