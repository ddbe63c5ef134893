/* report/html/html.h: one page that holds its own script, style and data. Its sources are in page/.
 */
#pragma once
#include "report/options.h"

int html_report_write(FILE *out, const struct snapshot *snapshot,
		      const struct report_options *options, struct error *err);
