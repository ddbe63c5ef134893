/* report/formats/text.h: the report that people read, which docs/reports.md describes. */
#pragma once
#include "report/views/listing.h"

#define TEXT_WIDTH 100

int text_report_write(FILE *out, const struct snapshot *snapshot,
		      const struct report_options *options, struct error *err);

/* Adds all that a report says about the listing's process before its rows. */
void text_add_summary(GPtrArray *lines, const struct listing *listing, int width);
