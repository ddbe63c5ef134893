/* report/formats/text.h: the report that people read, which docs/reports.md describes. */
#pragma once
#include "report/options.h"

#define TEXT_WIDTH 100

int text_report_write(FILE *out, const struct snapshot *snapshot,
		      const struct report_options *options, struct error *err);

/* The same as a string. NULL when out of memory. */
char *text_report_string(const struct snapshot *snapshot, const struct report_options *options);
