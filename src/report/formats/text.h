/* report/formats/text.h: the report that people read, which docs/reports.md describes. */
#pragma once
#include "report/options.h"

#define TEXT_WIDTH 100

report_writer text_report_write;

/* The same as a string. NULL when out of memory. */
char *text_report_string(const struct snapshot *snapshot, const struct report_options *options);
