/* report/formats/folded.h: one line for each stack, as flame graph tools read them. */
#pragma once
#include "report/options.h"

/* The value is options->sort. The format has no comments, so caveats go to the log. */
int folded_report_write(FILE *out, const struct snapshot *snapshot,
			const struct report_options *options, struct error *err);
